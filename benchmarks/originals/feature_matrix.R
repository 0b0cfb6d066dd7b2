# Signac's peak counts from the fragments that benchmarks/fragments.py writes.
suppressPackageStartupMessages(library(Signac))
get_path <- function(name) file.path(commandArgs(trailingOnly = TRUE)[1], name)
cells <- readLines(get_path("cells.txt"))
peaks <- GenomicRanges::makeGRangesFromDataFrame(read.delim(get_path("peaks.bed"), FALSE, col.names = c("chr", "start", "end")))
fragments <- CreateFragmentObject(get_path("all.tsv.gz"), cells, validate.fragments = FALSE)
times <- system.time(FeatureMatrix(fragments, peaks, cells, verbose = FALSE))
cat("\ncpu_seconds", times[["user.self"]] + times[["sys.self"]], "\n")
