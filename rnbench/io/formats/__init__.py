"""One reader for each file format and for each vendor's layout.

Every reader returns a list of `rnbench.io.curves.Curve`. A curve is one time signal, spectrum or column of numbers,
in the file's own unit, with the conventions that the file states (such as RMS scaling or A-weighting). Numbers that
cannot be used become a "left out" curve, which holds the reason, so that the import can name them to the user.

`rnbench.io.readers` chooses the reader for a file. `rnbench.io.campaign` converts the curves to levels in dB.
"""
