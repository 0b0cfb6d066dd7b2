# Seurat v4's WNN reference and the mapping of the other cells, for both of its variants.
source("common.R")
rna_counts <- load_counts("rna")
peak_counts <- load_counts("atac")
paired_cells <- intersect(colnames(rna_counts), colnames(peak_counts))

map_queries <- function(reference, assay) {
  reference <- FindMultiModalNeighbors(reference, list("pca", "lsi"), list(1:50, 2:50))
  reference <- RunUMAP(reference, nn.name = "weighted.nn", return.model = TRUE)
  search_resolution(function(resolution) {
    reference <<- FindClusters(reference, graph.name = "wsnn", algorithm = 2,
                               resolution = resolution)
    nlevels(Idents(reference))
  })
  reference <- RunSPCA(reference, assay = assay, graph = "wsnn")
  reference <- RunSLSI(reference, assay = "ATAC", graph = "wsnn")

  map_query <- function(query, reference_reduction, ...) {
    anchors <- FindTransferAnchors(reference, query, reference.reduction = reference_reduction, ...)
    MapQuery(anchors, query, reference, refdata = list(cluster = "seurat_clusters"),
             reference.reduction = reference_reduction, reduction.model = "umap")
  }
  scrna <- CreateSeuratObject(rna_counts[, read_data_types("rna") == "scRNA"])
  map_query(scrna, "spca", normalization.method = "SCT", reference.assay = assay, dims = 1:50)
  snatac <- add_tfidf(create_peak_object(peak_counts[, read_data_types("atac") == "snATAC"]))
  DefaultAssay(reference) <- "ATAC"
  map_query(snatac, "slsi", reduction = "lsiproject", reference.assay = "ATAC", dims = 2:50)
}
