description: >-
  Scenario 3a of Lee et al.:
  the multiome cells come from another site than the others, and from the same donor.
modes: [multiome-split, multiome-guided]
scored: all
mixing: [data_type, sample]
scRNA: {cells: 24%, samples: s2d1}
snATAC: {cells: 24%, samples: s2d1}
multiome: {cells: [16%, 48%, 80%], samples: s1d1}
