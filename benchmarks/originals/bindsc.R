# bindSC with Lee et al.'s parameters, without the clusterings and UMAPs, which are unused.
source("common.R")
library(bindSC)
rna_counts <- load_counts("rna")
peak_counts <- load_counts("atac")
activity_counts <- load_counts("activity")

report_cpu_time({
  rna <- FindVariableFeatures(NormalizeData(CreateSeuratObject(rna_counts)), nfeatures = 5000)
  atac <- add_lsi(merge_peak_objects(peak_counts))
  genes <- intersect(VariableFeatures(rna), rownames(activity_counts))
  expression <- GetAssayData(rna)[genes, ]
  reductions <- dimReduce(expression, activity_counts[genes, colnames(atac)], K = 30)
  fit <- BiCCA(
    t(reductions$dt1), t(reductions$dt2), t(Embeddings(atac, "lsi")),
    X.clst = rep(1, ncol(rna)), Y.clst = rep(1, ncol(atac)), alpha = 0.5, lambda = 0.5, K = 15,
    num.iteration = 50, temp.path = tempfile(), save = TRUE
  )
})
