# The FigR study's pairing, from the R directory of its code, which $FIGR_STUDY gives.
stopifnot("$FIGR_STUDY must name the R directory of the study" = nzchar(Sys.getenv("FIGR_STUDY")))
source("common.R")
for (name in c("utils.R", "optMatching_functions.R")) source(file.path(Sys.getenv("FIGR_STUDY"), name))
counts <- list(atac = load_counts("activity"), rna = load_counts("rna"))
# The solver that produced the reference pairs, instead of optmatch's cycle cancelling.
assignInNamespace("handleSolver", function(solver) "LEMON.NetworkSimplex", "optmatch")

report_cpu_time({
  objects <- lapply(counts, function(assay_counts) {
    FindVariableFeatures(NormalizeData(CreateSeuratObject(assay_counts)), nfeatures = 5000)
  })
  genes <- Reduce(intersect, lapply(objects, VariableFeatures))
  objects <- lapply(objects, ScaleData, features = genes)
  vectors <- Embeddings(RunCCA(objects$rna, objects$atac, features = genes, num.cc = 30), "cca")
  cell_pairing(vectors[colnames(objects$atac), ], vectors[colnames(objects$rna), ])
})
