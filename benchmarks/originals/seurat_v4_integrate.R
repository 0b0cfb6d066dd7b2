# Seurat v4 integrate with Lee et al.'s parameters, without the steps whose output is unused.
source("mapping.R")
cells_by_sample <- split(paired_cells, read_batches("rna")[match(paired_cells, colnames(rna_counts))])

report_cpu_time({
  objects <- lapply(cells_by_sample, function(cells) {
    SCTransform(CreateSeuratObject(rna_counts[, cells]), method = "glmGamPoi")
  })
  genes <- SelectIntegrationFeatures(objects, nfeatures = 3000)
  objects <- lapply(PrepSCTIntegration(objects, anchor.features = genes), RunPCA, features = genes)
  anchors <- FindIntegrationAnchors(objects, anchor.features = genes, normalization.method = "SCT",
                                    reduction = "rpca", dims = 1:50, k.anchor = 20)
  reference <- RunPCA(IntegrateData(anchors, normalization.method = "SCT", dims = 1:50))

  peaks <- add_lsi(create_peak_object(peak_counts[, colnames(reference)]))
  objects <- lapply(cells_by_sample, function(cells) add_lsi(subset(peaks, cells = cells)))
  anchors <- FindIntegrationAnchors(objects, anchor.features = rownames(peaks), reduction = "rlsi",
                                    dims = 2:50)
  corrected <- IntegrateEmbeddings(anchors, new.reduction.name = "corrected",
                                   reductions = peaks[["lsi"]], dims.to.integrate = 1:50)
  reference[["ATAC"]] <- peaks[["ATAC"]]
  lsi <- Embeddings(corrected, "corrected")[colnames(reference), ]
  reference[["lsi"]] <- CreateDimReducObject(lsi, assay = "ATAC", key = "LSI_")
  rm(objects, anchors, peaks, corrected)
  map_queries(reference, "integrated")
})
