# rliger 1.0 with Lee et al.'s parameters, and their search for k clusters.
source("common.R")
library(rliger)
counts <- list(atac = load_counts("activity"), rna = load_counts("rna"))

report_cpu_time({
  object <- normalize(createLiger(counts))
  object <- scaleNotCenter(selectGenes(object, datasets.use = 2))
  object <- quantile_norm(optimizeALS(object, k = 20))
  search_resolution(function(resolution) {
    nlevels(louvainCluster(object, resolution = resolution)@clusters)
  })
})
