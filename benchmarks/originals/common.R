# Shared functions of the scripts that use Seurat: the ATAC steps.
source("draw.R")
suppressPackageStartupMessages(library(Seurat))

create_peak_object <- function(counts) CreateSeuratObject(counts, assay = "ATAC", min.cells = 10)

# Debian has no Signac. Without it, add_tfidf and add_lsi run Signac's arithmetic and irlba call.
has_signac <- requireNamespace("Signac", quietly = TRUE)
add_tfidf <- function(object) {
  counts <- GetAssayData(object, assay = "ATAC", slot = "counts")
  VariableFeatures(object[["ATAC"]]) <- rownames(counts)
  if (has_signac) return(Signac::RunTFIDF(object, assay = "ATAC", verbose = FALSE))
  weighted <- Diagonal(x = 1e4 * ncol(counts) / rowSums(counts)) %*% counts %*%
    Diagonal(x = 1 / pmax(colSums(counts), 1))
  dimnames(weighted) <- dimnames(counts)
  SetAssayData(object, "data", log1p(weighted), assay = "ATAC")
}
add_lsi <- function(object) {
  object <- add_tfidf(object)
  if (has_signac) return(Signac::RunSVD(object, assay = "ATAC", verbose = FALSE))
  svd_fit <- irlba::irlba(t(GetAssayData(object, assay = "ATAC")), nv = 50, work = 150)
  dimnames(svd_fit$u) <- list(colnames(object), paste0("LSI_", 1:50))
  dimnames(svd_fit$v) <- list(rownames(object[["ATAC"]]), colnames(svd_fit$u))
  # Reciprocal LSI projects by the loadings, and reads the singular values from misc.
  object[["lsi"]] <- CreateDimReducObject(scale(svd_fit$u), svd_fit$v, assay = "ATAC", key = "LSI_",
                                          misc = svd_fit["d"])
  object
}

merge_peak_objects <- function(counts) {
  cells_by_type <- split(colnames(counts), read_data_types("atac"))
  Reduce(merge, lapply(cells_by_type, function(cells) create_peak_object(counts[, cells])))
}
