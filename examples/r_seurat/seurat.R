# Reads inputs/ and job.json, and writes embedding.csv: the interface of a method in any language.
suppressPackageStartupMessages({
  library(Matrix)
  library(Seurat)
})
job <- jsonlite::read_json("job.json")
set.seed(job$seed)
dims <- seq_len(job$parameters$n_comps)

# Returns the counts of inputs/<assay_name>.h5ad as a sparse matrix of features x cells.
read_counts <- function(assay_name) {
  path <- sprintf("inputs/%s.h5ad", assay_name)
  read_element <- function(key) as.vector(rhdf5::h5read(path, key))
  dim_names <- list(gsub("_", "-", read_element("var/_index")), read_element("obs/_index"))
  new("dgCMatrix", x = as.numeric(read_element("X/data")), i = read_element("X/indices"),
      p = read_element("X/indptr"), Dim = lengths(dim_names), Dimnames = dim_names)
}

rna <- NormalizeData(CreateSeuratObject(read_counts("rna")))
rna <- FindVariableFeatures(rna, nfeatures = job$parameters$n_genes)
atac <- NormalizeData(CreateSeuratObject(read_counts("activity")))
genes <- intersect(VariableFeatures(rna), rownames(atac))

# Signac's TF-IDF and LSI, which Debian does not package.
peaks <- read_counts("atac")
peaks <- peaks[rowSums(peaks > 0) >= 10, ]
tfidf <- log1p(1e4 * ncol(peaks) / rowSums(peaks) * peaks %*% Diagonal(x = 1 / pmax(colSums(peaks), 1)))
lsi <- scale(irlba::irlba(t(tfidf), max(dims))$u)
dimnames(lsi) <- list(colnames(atac), paste0("LSI_", dims))
lsi <- CreateDimReducObject(lsi, key = "LSI_", assay = "RNA")

anchors <- FindTransferAnchors(rna, atac, features = genes, reduction = "cca", dims = dims)
measured <- GetAssayData(rna)[genes, ]
imputed <- TransferData(anchors, measured, weight.reduction = lsi, dims = dims[-1],
                        k.weight = min(50, length(unique(anchors@anchors[, "cell2"])) - 1))
expression <- t(as.matrix(cbind(measured, GetAssayData(imputed))))
embedding <- irlba::prcomp_irlba(expression, max(dims))$x
write.csv(data.frame(cell = rownames(expression), embedding), "embedding.csv", row.names = FALSE)
