description: >-
  The BC paper's sweep over the ratio of RNA to ATAC: one modality's features are held, and a
  growing share of the other's is added.
replicates: 3
modes: paired
multiome: {cells: 100%}
methods: bc_scanpy
metrics: [ari, nmi, ami, mi, fmi, cluster_accuracy, congregated, silhouette]
clustering: {algorithms: leiden, resolutions: [k, 1]}
settings:
  bc_scanpy:
    adding RNA:
      {n_features: 20000, gene_share: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
    adding ATAC:
      {n_features: 20000, peak_share: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
