# MOJITOO on SCTransform's PCA and Signac's LSI, which are also WNN's inputs.
source("common.R")
library(MOJITOO)
rna_counts <- load_counts("rna")
peak_counts <- load_counts("atac")

report_cpu_time({
  object <- SCTransform(CreateSeuratObject(rna_counts), seed.use = seed, verbose = FALSE)
  object <- RunPCA(object, verbose = FALSE)
  object[["ATAC"]] <- create_peak_object(peak_counts)[["ATAC"]]
  object <- mojitoo(add_lsi(object), list("pca", "lsi"), list(1:50, 2:50), assay = "SCT")
})
write_table(Embeddings(object, "mojitoo"))
for (name in c("pca", "lsi")) write_table(Embeddings(object, name), name)
