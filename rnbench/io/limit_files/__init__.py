"""The steps of `target_curves.read_limit`, which reads the layouts in docs/limits.md and refuses all others.

`sources` turns a file into rows of text, and `layout` finds the table among them. `spelling` parses headings and cells.
`entries` combines and validates what they state about every level. `points` maps the levels to the model's lines.
"""
