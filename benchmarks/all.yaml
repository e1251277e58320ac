description: The suites afw, einn, einn-grid and ablations, into one set of tables
include: [afw, einn, einn-grid, ablations]
