description: The BC paper's ratio sweep on the human cortex, with BC-Signac.
replicates: 1
modes: paired
multiome: {cells: 100%}
methods: bc_signac
metrics: [ari, nmi, ami, mi, fmi, cluster_accuracy, congregated, silhouette]
clustering: {resolutions: [k, 0.2]}
settings:
  bc_signac:
    no RNA: {gene_share: 0}
    adding RNA: {n_genes: [100, 500, 1000, 1500, 2000, 2500, 3000, 4000, 5000, 10000, 15000, 30201]}
    adding ATAC: {n_genes: 2000, peak_share: [0, 0.05, 0.1, 0.2, 0.25, 0.4, 0.5, 0.75, 0.9, 1]}
