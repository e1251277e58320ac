description: Both papers' settings, readings and ablations, into one set of tables
include: [afw, einn, afw-centred, einn-centred, afw-ablations, ablations, einn-grid, einn-steps]
