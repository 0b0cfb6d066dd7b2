description: >-
  The BC paper's sweep over the number of variable features, with genes and peaks ranked together.
replicates: 3
modes: paired
multiome: {cells: 100%}
methods: bc_scanpy
metrics: [ari, nmi, ami, mi, fmi, cluster_accuracy, congregated, silhouette]
clustering: {algorithms: leiden, resolutions: [k, 1]}
settings:
  bc_scanpy:
    features: {n_features: [5000, 10000, 15000, 20000, 25000]}
