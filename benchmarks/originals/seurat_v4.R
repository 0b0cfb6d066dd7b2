# Seurat v4 with Lee et al.'s parameters, without the steps that do not affect the result.
source("mapping.R")

report_cpu_time({
  reference <- RunPCA(SCTransform(CreateSeuratObject(rna_counts[, paired_cells])), verbose = FALSE)
  reference[["ATAC"]] <- create_peak_object(peak_counts[, paired_cells])[["ATAC"]]
  map_queries(add_lsi(reference), "SCT")
})
