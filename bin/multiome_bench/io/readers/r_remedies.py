"""The lines of R that turn an unreadable or ambiguous R object into a readable one."""

import json
from dataclasses import dataclass
from pathlib import Path

SEURAT_EXPORT_LINES = [
    "for (assay in names(object@assays)) for (layer in Layers(object[[assay]])) {",
    "  values <- LayerData(object[[assay]], layer)",
    '  if (inherits(values, c("IterableMatrix", "DelayedArray")))',
    '    LayerData(object[[assay]], layer) <- as(values, "dgCMatrix")',
    "}",
]
EXPERIMENT_EXPORT_LINES = [
    "load_counts <- function(x) {",
    '  name <- if ("counts" %in% assayNames(x)) "counts" else 1',
    '  assays(x) <- list(counts = as(assay(x, name), "CsparseMatrix"))',
    "  x",
    "}",
    "object <- load_counts(object)",
    'if (is(object, "SingleCellExperiment"))',
    "  altExps(object) <- lapply(altExps(object), load_counts)",
]
ARCHR_EXPORT_LINES = [
    'peaks <- getMatrixFromProject(object, "PeakMatrix")',
    "object <- SingleCellExperiment(list(counts = assay(peaks)), rowRanges = rowRanges(peaks),",
    '  colData = colData(peaks), mainExpName = "ATAC")',
]


@dataclass(frozen=True)
class RSource:
    """Where an R object is stored.

    Attributes
    ----------
    path
        The file.
    variable
        The name of the variable in an .rda file, or empty.
    subscript
        The R subscript that takes the object from a list, or empty.
    """

    path: Path
    variable: str = ""
    subscript: str = ""

    def format_script(self, packages: list[str], lines: list[str], reader: str = "readRDS") -> str:
        """Return an R script that loads `object`, runs `lines` on it and saves a new .rds file."""
        path = self.path.resolve()
        expression = f"{reader}({quote_string(path)})"
        if self.variable:
            expression = (
                f"local({{ load({quote_string(path)}); get({quote_string(self.variable)}) }})"
            )
        output_path = path.with_name(f"{path.stem}_counts.rds")
        script = [
            *(f"library({package})" for package in packages),
            f"object <- {expression}{self.subscript}",
            *lines,
            f"saveRDS(object, {quote_string(output_path)})",
        ]
        return "Run this in R, and use the new file:\n" + "\n".join(f"  {line}" for line in script)


def quote_string(text: str | Path) -> str:
    """Return `text` as a string literal of R."""
    return json.dumps(str(text), ensure_ascii=False)


def format_qs_remedy(source: RSource) -> str:
    """Return the message for a file of the packages qs and qs2, whose formats only R reads."""
    is_qs2 = ".qs2" in source.path.name.lower()
    script = source.format_script([], [], "qs2::qs_read" if is_qs2 else "qs::qread")
    return f"only R can read the format of the package {'qs2' if is_qs2 else 'qs'}. {script}"


def format_archr_remedy(source: RSource) -> str:
    """Return the message for an ArchR project."""
    script = source.format_script(["ArchR", "SingleCellExperiment"], ARCHR_EXPORT_LINES)
    return (
        "an ArchR project keeps its counts in Arrow files. It scales a GeneExpressionMatrix, so "
        f"take the RNA from the original count matrix, through a samplesheet. {script}"
    )
