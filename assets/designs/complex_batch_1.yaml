description: >-
  Scenario 3c of Lee et al.:
  the multiome cells come from two donors, and the others from a third, all at one site.
modes: [multiome-split, multiome-guided]
scored: all
mixing: [data_type, sample]
scRNA: {cells: 15%, samples: s1d2}
snATAC: {cells: 15%, samples: s1d2}
multiome: {cells: [10%, 29%, 48%], samples: [s1d1, s1d3]}
