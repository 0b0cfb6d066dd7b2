description: Scenario 1b of Lee et al.
samples: s1d2
scRNA: {cells: 1000}
snATAC: {cells: 1000}
multiome: {cells: [1000, 2000, 4000]}
