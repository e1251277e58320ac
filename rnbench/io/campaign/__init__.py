"""Imports a measurement campaign: from a manifest and the files that it names to a `Dataset`.

A campaign is a series of tests of several builds (configurations of a vehicle), with a few runs (recordings) of each.
The manifest is a YAML file that names the measurement files, and states what those files do not say themselves.

- `importing` is the entry point, and assembles the dataset.
- `sources` finds the measurement files, and `runs` reads them one at a time.
- `channel_selection` decides which channel each curve of a file is, and `conventions` what its numbers mean.
- `levels` converts a curve to levels in dB, with the help of `curve_checks` and `welch`.
- `cross_power` computes cross-spectra, and `cross_collector` keeps them for each run.
- `build_sheets` and `sheet_layout` read the sheets that describe builds and runs. `builds` joins them to the runs.
- `part_tables` finds the suppliers' tables of parts, and `part_curves` converts them to levels.

A curve is one signal, spectrum or column of a file.
"""
