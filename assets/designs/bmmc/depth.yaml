description: Scenarios 2b and 2c of Lee et al.
samples: s1d2
modes: [multiome-split, multiome-guided]
scored: all
scRNA: {cells: 1000}
snATAC: {cells: 1000}
multiome: {depth: [25%, 50%, 75%, 100%]}
series:
  - {name: few cells, multiome: {cells: 2000}}
  - {name: many cells, multiome: {cells: 4000}}
