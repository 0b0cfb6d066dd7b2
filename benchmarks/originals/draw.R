# Shared functions of the scripts for the R originals: loading a draw, timing, and writing results.
library(Matrix)
arguments <- commandArgs(trailingOnly = TRUE)
input_directory <- arguments[1]
n_clusters <- as.integer(arguments[2])
output_directory <- arguments[3]
seed <- as.integer(arguments[4])
variant <- arguments[5]

# Features × cells, from the raw arrays that benchmarks/peers.py writes.
load_counts <- function(name) {
  get_path <- function(suffix) file.path(input_directory, paste0(name, ".", suffix))
  read_array <- function(suffix, type) {
    readBin(get_path(suffix), type, file.size(get_path(suffix)) / 4, size = 4)
  }
  dimension_names <- list(readLines(get_path("features")), readLines(get_path("cells")))
  new("dgCMatrix", x = read_array("data", "double"), i = read_array("indices", "integer"),
      p = read_array("indptr", "integer"), Dim = lengths(dimension_names), Dimnames = dimension_names)
}
read_data_types <- function(name) readLines(file.path(input_directory, paste0(name, ".data_type")))
read_batches <- function(name) readLines(file.path(input_directory, paste0(name, ".batch")))
read_features <- function(name) read.csv(file.path(input_directory, paste0(name, ".var.csv")))

search_resolution <- function(count_clusters, resolution = 25) {
  bounds <- c(0, 50)
  for (attempt in 1:50) {
    cluster_count <- count_clusters(resolution)
    if (cluster_count == n_clusters) break
    bounds[1 + (cluster_count > n_clusters)] <- resolution
    resolution <- min(2 * resolution, mean(bounds))
  }
}

report_cpu_time <- function(expression) {
  times <- system.time(expression)
  cat("\ncpu_seconds", times[["user.self"]] + times[["sys.self"]], "\n")
}

# The row names of "embedding" are the cell ids, and its optional column "cluster" is not a dimension.
write_table <- function(values, name = "embedding") {
  write.csv(values, file.path(output_directory, paste0(name, ".csv")))
}
