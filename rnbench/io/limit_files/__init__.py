"""Reads limit curves: the highest levels that a spectrum may have, by line, by octave or by band.

`limit.read_limit` accepts the layouts in docs/limits.md and refuses all others. It works in these steps:
`sources` turns a file into rows of text, and `layout` finds the table among them. `spelling` parses headings and cells.
`entries` combines and validates what they state about every level. `points` maps the levels to the model's lines.
"""
