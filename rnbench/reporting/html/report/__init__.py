"""The report of a benchmark study, `report.html`.

`page` assembles the report from the outline in `sections`. Each section's blocks come from one function, which takes a
`views.StudyView` of the results and yields nothing if the study has nothing to show there.

A study is one benchmark run. A block is one element of a page, such as a table or a chart.
"""
