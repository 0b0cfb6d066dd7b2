# Build the image first: docker build --tag multiome-bench/r-seurat examples/r_seurat
title: Seurat v3 in R
summary: Seurat's own CCA anchors between RNA and gene activity, then PCA of real and imputed RNA.
doi: 10.1016/j.cell.2019.05.031
layouts: [unpaired]
container: multiome-bench/r-seurat
files: [seurat.R]
command: Rscript seurat.R
parameters: {n_genes: 2000, n_comps: 30}
memory_mb: 4000
