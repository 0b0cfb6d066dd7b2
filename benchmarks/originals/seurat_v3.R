# Seurat v3 with Lee et al.'s parameters, without the steps that do not affect the result.
source("common.R")
rna_counts <- load_counts("rna")
peak_counts <- load_counts("atac")
activity_counts <- load_counts("activity")

report_cpu_time({
  rna <- FindVariableFeatures(NormalizeData(CreateSeuratObject(rna_counts)))
  rna <- ScaleData(rna)
  genes <- VariableFeatures(rna)

  atac <- add_lsi(merge_peak_objects(peak_counts))
  rm(peak_counts)
  shared_genes <- intersect(genes, rownames(activity_counts))
  atac[["ACTIVITY"]] <- CreateAssayObject(activity_counts[shared_genes, colnames(atac)])
  DefaultAssay(atac) <- "ACTIVITY"
  atac <- ScaleData(NormalizeData(atac), features = shared_genes)

  anchors <- FindTransferAnchors(rna, atac, features = genes, reduction = "cca",
                                 reference.assay = "RNA", query.assay = "ACTIVITY")
  atac[["RNA"]] <- TransferData(anchors, GetAssayData(rna)[genes, ],
                                weight.reduction = atac[["lsi"]], dims = 2:30)
  merged <- ScaleData(merge(rna, atac), features = genes, do.scale = FALSE)
  merged <- RunPCA(merged, features = genes, verbose = FALSE)
})
