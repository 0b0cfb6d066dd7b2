description: Scenario 1a of Lee et al.
scRNA: {cells: 1000}
snATAC: {cells: 1000}
multiome: {cells: [1000, 3000, 8000]}
