description: >-
  Scenario 2 of Lee et al.: how deeply must the multiome cells be sequenced?
modes: [multiome-split, multiome-guided]
scored: all
scRNA: {cells: 15%}
snATAC: {cells: 15%}
multiome: {depth: [25%, 50%, 75%, 100%]}
series:
  - {name: few cells, multiome: {cells: 30%}}
  - {name: many cells, multiome: {cells: 60%}}
