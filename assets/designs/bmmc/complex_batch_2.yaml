description: >-
  Scenario 3d of Lee et al.:
  the multiome cells come from two sites and donors, and the others from a third site.
modes: [multiome-split, multiome-guided]
scored: all
mixing: [data_type, sample]
scRNA: {cells: 2000, samples: s2d1}
snATAC: {cells: 2000, samples: s2d1}
multiome: {cells: 10000, samples: [s4d1, s1d3]}
