description: Scenario 2a of Lee et al.
modes: [multiome-split, multiome-guided]
scored: all
scRNA: {cells: 1000}
snATAC: {cells: 1000}
multiome: {cells: 2000, depth: [25%, 50%, 75%, 100%]}
