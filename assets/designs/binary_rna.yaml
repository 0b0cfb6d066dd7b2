description: >-
  The BC paper's test of binarised RNA alone, under PCA and under TF-IDF and LSI, against the
  standard workflow for counts. BBKNN balances the neighbours over the batches; with a single batch,
  it equals the default.
replicates: 3
modes: rna-only
scRNA: {cells: 100%}
methods: [rna_only, binary_pca, bc_scanpy, bc_signac]
metrics: [ari, nmi, ami, mi, fmi, cluster_accuracy, congregated, silhouette]
clustering: {algorithms: leiden, resolutions: [k, 1]}
settings:
  bc_scanpy:
    default: {}
    # As for the paper's pancreas.
    BBKNN: {bbknn: true}
  bc_signac:
    default: {}
    # As for the paper's bone stroma.
    9 components: {n_comps: 9, resolution: 0.5}
