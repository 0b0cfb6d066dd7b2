description: >-
  Scenario 3b of Lee et al.:
  the multiome cells come from another donor than the others, at the same site.
modes: [multiome-split, multiome-guided]
scored: all
mixing: [data_type, sample]
scRNA: {cells: 1000, samples: s1d2}
snATAC: {cells: 1000, samples: s1d2}
multiome: {cells: [1000, 3000, 5000], samples: s1d1}
