# UINMF in rliger 2, with the parameters of its tutorial for RNA and ATAC, and a search for k clusters.
source("common.R")
suppressPackageStartupMessages({
  library(GenomicRanges)
  library(rliger)
})
counts <- list(rna = load_counts("rna"), atac = load_counts("activity"))
peak_counts <- load_counts("atac")
peaks <- read_features("atac")
genes <- subset(rbind(read_features("rna"), read_features("activity")), start >= 0)

count_unshared_features <- function() {
  bin_starts <- (peaks$start + peaks$end) %/% 2 %/% 1e5 * 1e5
  bins <- GRanges(peaks$chrom, IRanges(bin_starts + 1, width = 1e5))
  spans <- GRanges(genes$chrom, IRanges(genes$start + 1 - 2000 * (genes$strand != "-"),
                                        genes$end + 2000 * (genes$strand == "-")))
  is_intergenic <- !overlapsAny(bins, spans)
  bin_names <- factor(as.character(bins[is_intergenic]))
  if (nlevels(bin_names) < 2000) return(peak_counts)
  fac2sparse(bin_names) %*% peak_counts[is_intergenic, ]
}

start_time <- proc.time()
report_cpu_time({
  object <- createLiger(counts, addPrefix = FALSE)
  object <- scaleNotCenter(selectGenes(rliger::normalize(object), useDatasets = "rna"))
  unshared <- rliger::normalize(count_unshared_features()[, colnames(dataset(object, "atac"))])
  features <- VariableFeatures(FindVariableFeatures(CreateAssayObject(unshared), verbose = FALSE))
  varUnsharedFeatures(object, "atac", check = FALSE) <- features
  scaleUnsharedData(object, "atac") <- scaleNotCenter(unshared, features)
  object <- quantileNorm(runUINMF(object, k = 30, seed = seed, nCores = 1), seed = seed)
  cat("cpu_seconds_before_clustering", sum((proc.time() - start_time)[1:2]), "\n")
  search_resolution(function(resolution) {
    object <<- runCluster(object, resolution, nNeighbors = 30, seed = seed)
    nlevels(object$leiden_cluster)
  }, resolution = 50 / 2^6) # The port's search starts at the same resolution.
})
write_table(cbind(getMatrix(object, "H.norm"), cluster = as.integer(object$leiden_cluster)))
write_table(c(varFeatures(object), features), "features")
