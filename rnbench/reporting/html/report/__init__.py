"""The report of a benchmark study, `report.html`.

`page` assembles the report from the outline in `sections`. Each section's blocks come from one function, which takes a
`views.StudyView` of the results and yields nothing if the study has nothing to show there.
"""
