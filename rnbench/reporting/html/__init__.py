"""HTML pages that work offline, and their charts as image files.

There are three pages, each in its own subpackage:

- `report`: the results of a benchmark study.
- `review`: the predicted effect of design changes, for a design review.
- `quality`: the checks of imported measurements.

The other modules serve all three. A page is a list of sections, and a section is a list of blocks such as tables and
charts (`blocks`). `frame` renders the sections with the Jinja templates in `templates/`. The functions in `charts`
return Vega-Lite charts (`plot`), which the browser draws on a page and `figures` draws into files.
"""
