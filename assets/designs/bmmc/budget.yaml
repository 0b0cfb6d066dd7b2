description: Scenarios 2d and 2e of Lee et al.
samples: s1d2
modes: [multiome-split, multiome-guided]
scored: all
methods: [seurat_v3, seurat_v4]
scRNA: {cells: 1000}
snATAC: {cells: 1000}
series:
  - name: cells
    multiome: {cells: [1000, 1400, 1800, 2200, 2600, 3000, 3400, 3800, 4200, 4600]}
  - name: depth
    multiome: {cells: 4000, depth: [10%, 20%, 30%, 40%, 50%, 60%, 70%, 80%, 90%, 100%]}
