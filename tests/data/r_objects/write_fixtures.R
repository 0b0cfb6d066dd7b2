# Writes the fixtures of this directory, which hold simulated cells. Run it here twice: with
# Seurat 4 and SingleCellExperiment, and with Seurat 5. The .csv files are the expected values.
suppressPackageStartupMessages(library(Seurat))
set.seed(1)
cell_count <- 150
barcodes <- paste0(replicate(cell_count, paste(sample(c("A", "C", "G", "T"), 16, TRUE), collapse = "")), "-1")
types <- sample(c("B", "Monocyte", "T \u03b3\u03b4"), cell_count, TRUE)

simulate_counts <- function(names) {
  rates <- matrix(exp(rnorm(3 * length(names), -1.5)), ncol = 3)[, match(types, unique(types))]
  counts <- rpois(length(rates), t(t(rates) * exp(rnorm(cell_count, 0, 0.2))))
  as(matrix(counts, ncol = cell_count, dimnames = list(names, barcodes)), "CsparseMatrix")
}
starts <- 10001L + 5000L * 0:119
chromosomes <- rep(c("chr1", "chr2"), each = 60)
rna <- simulate_counts(paste0("GENE", 1:80))
atac <- simulate_counts(paste0(chromosomes, ":", starts, "-", starts + 499L))
cells <- data.frame(
  cell_type = factor(types, c("T \u03b3\u03b4", "Monocyte", "B", "unused")),
  site = rep_len(c("Basel", "Lyon"), cell_count),
  note = rep_len(c(iconv("caf\u00e9", "UTF-8", "latin1"), NA, "NA"), cell_count),
  grade = factor(rep_len(c("low", "high", NA), cell_count), c("low", "high"), ordered = TRUE),
  is_doublet = rep_len(c(TRUE, FALSE, NA), cell_count),
  is_kept = TRUE,
  lane = rep_len(c(1L, NA, 3L), cell_count),
  score = rep_len(c(0.5, NA, -2), cell_count),
  row.names = barcodes
)
# R stores this as an unevaluated conversion.
cells$lane_name <- as.character(cells$lane)
gene_ids <- sprintf("ENSG%011d", 1:80)
gc_percent <- 30 + 1:120 / 4
write.csv(t(as.matrix(rna)), xzfile("rna.csv.xz"))
write.csv(t(as.matrix(atac)), xzfile("atac.csv.xz"))
write.csv(cells[c("cell_type", "site")], xzfile("cells.csv.xz"))

save_fixture <- function(object, name) saveRDS(object, paste0(name, ".rds"), compress = "xz")
small_rna <- rna[1:10, 1:8]
small_atac <- atac[1:10, 1:8]

if (packageVersion("Seurat") < "5") {
  suppressPackageStartupMessages(library(SingleCellExperiment))
  ranges <- GRanges(chromosomes, IRanges(starts, width = 500))
  # The slot of Signac's class that the reader uses.
  setClass("ChromatinAssay", contains = "Assay", slots = c(ranges = "GRanges"))

  object <- CreateSeuratObject(rna, meta.data = cells)
  object[["RNA"]][["gene_ids"]] <- gene_ids
  numbered_atac <- `rownames<-`(atac, paste0("peak", 1:120))
  object[["ATAC"]] <- new("ChromatinAssay", CreateAssayObject(numbered_atac), ranges = ranges)
  object[["ATAC"]]@meta.features <- data.frame(
    GC.percent = rev(gc_percent), row.names = rev(rownames(numbered_atac))
  )
  for (name in c("SCT", "ACTIVITY", "ADT")) object[[name]] <- CreateAssayObject(rna[1:3, ] * 2)
  DefaultAssay(object) <- "SCT"
  Idents(object) <- paste("cluster", as.integer(cells$cell_type))
  saveRDS(object, "seurat4.rds")

  experiment <- SingleCellExperiment(
    list(logcounts = log1p(rna), counts = as.matrix(rna)),
    colData = cells, rowData = DataFrame(ID = gene_ids)
  )
  experiment$site <- Rle(experiment$site)
  experiment$nested <- DataFrame(value = seq_len(cell_count))
  ranges$GC.percent <- gc_percent
  unnamed_atac <- as(`rownames<-`(atac, NULL), "TsparseMatrix")
  altExp(experiment, "chromatin") <- SingleCellExperiment(list(unnamed_atac), rowRanges = ranges)
  save(cells, experiment, file = "experiment.RData", compress = "bzip2")

  # The layout of DropletUtils::read10xCounts().
  save_fixture(SingleCellExperiment(
    list(counts = as(unname(rbind(small_rna, small_atac, small_rna[1:2, ])), "RsparseMatrix")),
    colData = DataFrame(Barcode = barcodes[1:8]),
    rowData = DataFrame(
      Symbol = c(rownames(small_rna), rownames(small_atac), "CD3", "CD4"),
      Type = rep(c("Gene Expression", "Peaks", "Antibody Capture"), c(10, 10, 2))
    )
  ), "experiment_10x")
  save_fixture(SummarizedExperiment(list(a = small_rna, b = small_rna * 2)), "two_matrices")
  delayed <- DelayedArray::DelayedArray(as.matrix(small_rna))
  save_fixture(SingleCellExperiment(list(counts = delayed)), "delayed")

  first <- CreateSeuratObject(small_rna)
  second <- CreateSeuratObject(small_rna * 2)
  save(first, second, file = "two_objects.rda", compress = "xz")
  saveRDS(list(pilot = first, seed = 1), "ascii_list.rds", ascii = TRUE)
  object <- first
  object[["RNA"]] <- CreateAssayObject(data = log1p(small_rna))
  save_fixture(object, "no_counts")
  save_fixture(RenameAssays(first, RNA = "SCT"), "sct_only")
  object <- first
  object[["ATAC"]] <- CreateAssayObject(small_atac)
  object[["peaks"]] <- CreateAssayObject(small_atac[1:5, ])
  save_fixture(object, "two_peak_assays")
  save_fixture(`DefaultAssay<-`(object, value = "peaks"), "default_peaks")
  embedding <- matrix(1:16, 8, dimnames = list(barcodes[1:8], c("LSI_1", "LSI_2")))
  object[["lsi"]] <- CreateDimReducObject(embedding, assay = "peaks", key = "LSI_")
  save_fixture(object, "reduced_peaks")
  deep_atac <- atac[1:20, 1:60] %*% Matrix::Diagonal(x = 1:60)
  colnames(deep_atac) <- barcodes[1:60]
  object <- CreateSeuratObject(deep_atac, assay = "peaks")
  activity <- `rownames<-`(deep_atac[1:10, ] + deep_atac[11:20, ], rownames(small_rna))
  object[["RNA"]] <- CreateAssayObject(activity)
  save_fixture(object, "activity_as_rna")
  object[["RNA"]] <- CreateAssayObject(rna[1:10, 1:60])
  save_fixture(object, "peaks_before_rna")
} else {
  object <- CreateSeuratObject(rna, meta.data = cells)
  object[["RNA"]][["gene_ids"]] <- setNames(gene_ids, rownames(rna))
  object[["ATAC"]] <- CreateAssay5Object(atac)
  object[["ATAC"]][["GC.percent"]] <- setNames(gc_percent, rownames(atac))
  # The cells of the two layers alternate.
  object[["RNA"]] <- split(object[["RNA"]], object$site)
  object <- NormalizeData(object, verbose = FALSE)
  Idents(object) <- "cell_type"
  # Values that analyses leave in an object.
  object@misc <- list(
    as.raw(1:3), 1i, compiler::cmpfun(function(x) vapply(x, function(y) y + 1, 1)), base::paste,
    stats::median, sum, y ~ x, new.env(), as.environment("package:stats"), as.pairlist(1:1500)
  )
  save_fixture(object, "seurat5")

  first <- CreateSeuratObject(small_rna[1:7, 1:4])
  save_fixture(merge(first, CreateSeuratObject(small_rna[10:4, 5:8])), "merged")
  layers <- list(`Gene Expression` = small_rna, Peaks = small_atac)
  save_fixture(CreateSeuratObject(layers), "layer_per_modality")
  object <- CreateSeuratObject(list(raw = small_rna, soupx = small_rna * 2))
  save_fixture(object, "two_layers")
  # Stand-ins for the classes of BPCells and ArchR.
  matrix_class <- setClass("MatrixDir", slots = c(dir = "character"))
  object <- first
  object@assays$RNA@layers$counts <- matrix_class(dir = "counts")
  attr(attr(object@assays$RNA@layers$counts, "class"), "package") <- "BPCells"
  save_fixture(object, "on_disk")
  # What SaveSeuratRds() leaves of an on-disk layer.
  first@tools$SaveSeuratRds <- data.frame(layer = "counts.2", path = "counts", assay = "RNA")
  save_fixture(first, "detached")
  setClass("ArchRProject", slots = c(projectMetadata = "list"))
  save_fixture(new("ArchRProject"), "archr")
}
