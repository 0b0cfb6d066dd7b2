description: >-
  Scenarios 4 and 5 of Lee et al.: is a cell type still found when some data types lack it?
scored: all
targets: {NK: 4.6%}
scRNA: {cells: 1000}
snATAC: {cells: 1000}
multiome: {cells: [1000, 3000, 6000]}
series:
  - name: in all
  - {name: not in scRNA, scRNA: {without: targets}}
  - {name: not in snATAC, snATAC: {without: targets}}
  - name: equal sizes, in all
    scRNA: &equal {cells: 3000}
    snATAC: *equal
    multiome: *equal
  - name: not in multiome
    scRNA: *equal
    snATAC: *equal
    multiome: &lacking {cells: 3000, without: targets}
  - {name: only in scRNA, scRNA: *equal, snATAC: *lacking, multiome: *lacking}
  - {name: only in snATAC, scRNA: *lacking, snATAC: *equal, multiome: *lacking}
