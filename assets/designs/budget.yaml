description: >-
  Lee et al.'s test of cells against depth. A step of either series costs the same reads.
modes: [multiome-split, multiome-guided]
scored: all
methods: [seurat_v3, seurat_v4]
scRNA: {cells: 15%}
snATAC: {cells: 15%}
series:
  - name: cells
    multiome: {cells: [12%, 18%, 24%, 30%, 36%, 42%, 48%, 54%, 60%, 66%]}
  - name: depth
    multiome: {cells: 60%, depth: [10%, 20%, 30%, 40%, 50%, 60%, 70%, 80%, 90%, 100%]}
