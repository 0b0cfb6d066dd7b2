description: >-
  The BC paper's comparison of methods for paired cells, with ranges over resolution, components
  and feature count. Every replicate has all cells, and differs in its seeds.
replicates: 3
modes: paired
multiome: {cells: 100%}
metrics: [ari, nmi, ami, mi, fmi, cluster_accuracy, congregated, silhouette]
clustering: {algorithms: [leiden, louvain], resolutions: [k, 0.5, 1, 1.5]}
settings:
  bc_scanpy:
    default: {}
    components: {n_comps: [30, 50]}
    features: {n_features: [5000, 15000]}
  bc_signac:
    default: {}
    components: {n_comps: [15, 30, 50]}
  wnn:
    default: {}
    components: {n_comps: [15, 30]}
