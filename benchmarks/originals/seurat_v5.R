# Seurat 5's bridge integration with its tutorial's parameters.
# The variant "lognorm" replaces SCT, and "exact" also replaces Annoy with an exact search.
source("draw.R")
suppressPackageStartupMessages(library(Seurat))
uses_sct <- variant == ""
# Without glmGamPoi, SCTransform falls back to a slower fit, which would inflate the time.
stopifnot(packageVersion("Seurat") >= "5", !uses_sct || requireNamespace("glmGamPoi"))
options(future.globals.maxSize = Inf)
if (variant == "exact") {
  trace("NNHelper", quote({ method <- "rann"; cache.index <- FALSE }), print = FALSE,
        where = asNamespace("Seurat"))
}
rna_counts <- load_counts("rna")
peak_counts <- load_counts("atac")

# Annoy has no seed, but its result depends on the order of the cells.
set.seed(seed)
order_cells <- if (variant == "exact") identity else sample
paired_cells <- order_cells(intersect(colnames(rna_counts), colnames(peak_counts)))
scrna_cells <- order_cells(setdiff(colnames(rna_counts), paired_cells))
snatac_cells <- order_cells(setdiff(colnames(peak_counts), paired_cells))

# The arithmetic of Signac's RunTFIDF, which is the only step that Seurat itself lacks.
create_tfidf_assay <- function(counts) {
  weighted <- Diagonal(x = 1e4 * ncol(counts) / pmax(rowSums(counts), 1)) %*% counts %*%
    Diagonal(x = 1 / pmax(colSums(counts), 1))
  dimnames(weighted) <- dimnames(counts)
  assay <- CreateAssayObject(data = log1p(weighted))
  VariableFeatures(assay) <- rownames(assay)
  assay
}

report_cpu_time({
  reference <- CreateSeuratObject(rna_counts[, scrna_cells])
  bridge <- CreateSeuratObject(rna_counts[, paired_cells])
  if (uses_sct) {
    reference <- SCTransform(reference, seed.use = seed)
  } else {
    reference <- ScaleData(FindVariableFeatures(NormalizeData(reference)))
    bridge <- NormalizeData(bridge)
  }
  reference <- RunPCA(reference, seed.use = seed, verbose = FALSE)
  bridge[["ATAC"]] <- create_tfidf_assay(peak_counts[, paired_cells])
  query <- CreateSeuratObject(create_tfidf_assay(peak_counts[, snatac_cells]), assay = "ATAC")
  rm(rna_counts, peak_counts)

  extended <- PrepareBridgeReference(reference, bridge, supervised.reduction = "slsi",
                                     normalization.method = if (uses_sct) "SCT" else "LogNormalize")
  anchors <- FindBridgeIntegrationAnchors(extended, query, reduction = "lsiproject", dims = 2:50)
  # IntegrateEmbeddings copies the loadings to its result, and stops because these have none.
  reduction <- anchors@weight.reduction
  reduction@feature.loadings <- 0 * crossprod(Embeddings(reduction))
  integrated <- IntegrateEmbeddings(anchors, reductions = reduction)
})

write_table(Embeddings(integrated, "integrated_dr"))
for (name in c("pca", "ref.pca", "lap", "slsi")) write_table(Embeddings(extended, name), name)
if (uses_sct) write_table(SCTResults(reference[["SCT"]], "feature.attributes"), "sct")
