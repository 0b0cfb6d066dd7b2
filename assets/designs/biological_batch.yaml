description: >-
  Scenario 3b of Lee et al.:
  the multiome cells come from another donor than the others, at the same site.
modes: [multiome-split, multiome-guided]
scored: all
mixing: [data_type, sample]
scRNA: {cells: 15%, samples: s1d2}
snATAC: {cells: 15%, samples: s1d2}
multiome: {cells: [16%, 48%, 80%], samples: s1d1}
