# StabMap with the multiome cells as its reference, on the features that its tutorial selects.
source("draw.R")
suppressPackageStartupMessages({
  library(scran)
  library(StabMap)
})
rna_counts <- load_counts("rna")
peak_counts <- load_counts("atac")

select_features <- function(counts, min_means) {
  # scuttle rejects a cell without counts, whose values are 0 under any size factor.
  values <- normalizeCounts(counts, size.factors = pmax(colSums(counts), 1))
  fit <- modelGeneVar(values)
  for (min_mean in min_means) {
    selected <- which(fit$mean > min_mean & fit$p.value <= 0.05)
    if (length(selected) >= 50) break
  }
  values[sort(head(selected[order(-fit$bio[selected])], 1000)), ]
}

report_cpu_time({
  genes <- select_features(rna_counts, 0.01)
  peaks <- select_features(peak_counts, c(0.25, 0.01))
  paired_cells <- intersect(colnames(genes), colnames(peaks))
  assays <- list(
    multiome = rbind(genes[, paired_cells], peaks[, paired_cells]),
    scrna = genes[, read_data_types("rna") == "scRNA"],
    snatac = peaks[, read_data_types("atac") == "snATAC"]
  )
  embedding <- stabMap(lapply(assays, as.matrix), reference_list = "multiome", plot = FALSE)
})
write_table(embedding)
write_table(c(rownames(genes), rownames(peaks)), "features")
