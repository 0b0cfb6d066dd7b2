# Scenario 1 with the exact grid that Lee et al. used on bone marrow. It needs 6,000 cells.
name: multiome_cells
replicates: 5
modes: [unpaired, multiome-split, multiome-guided]
scRNA: {cells: 1000}
snATAC: {cells: 1000}
multiome: {cells: [1000, 2000, 4000]}
