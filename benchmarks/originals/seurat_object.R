# Saves the matrices of a directory as a Seurat object, with the slots of a usual analysis.
suppressPackageStartupMessages(library(Seurat))
setwd(commandArgs(trailingOnly = TRUE)[1])

read_counts <- function(modality) {
  read_slot <- function(slot) {
    path <- paste0(modality, ".", slot)
    readBin(path, "integer", file.size(path) / 4)
  }
  names <- list(readLines(paste0(modality, ".features")), readLines("barcodes"))
  new("dgCMatrix",
    i = read_slot("indices"), p = read_slot("indptr"), x = as.double(read_slot("data")),
    Dim = lengths(names), Dimnames = names
  )
}

object <- CreateSeuratObject(read_counts("rna"))
object$cell_type <- factor(readLines("labels"))
object[["ATAC"]] <- CreateAssayObject(read_counts("atac"))
object <- NormalizeData(object, assay = "ATAC", verbose = FALSE)
object <- NormalizeData(object, verbose = FALSE)
object <- FindVariableFeatures(object, verbose = FALSE)
object <- ScaleData(object, verbose = FALSE)
saveRDS(object, "partial.rds")
invisible(file.rename("partial.rds", "multiome.rds"))
