description: >-
  Does a method place a cell's RNA next to the same cell's ATAC? Guided methods receive a quarter
  of the multiome cells with their pairing hidden, and FOSCTTM is taken on those.
replicates: 5
modes: [multiome-split, multiome-guided]
scRNA: {cells: 15%}
snATAC: {cells: 15%}
multiome: {cells: 60%}
held_out: 25%
metrics: [foscttm]
