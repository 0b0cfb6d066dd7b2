"""Selection of the object in an R file, and of its RNA and ATAC assays."""

import re
from pathlib import Path
from warnings import catch_warnings, filterwarnings

import numpy as np
from anndata import AnnData
from mudata import MuData

from multiome_bench.errors import MAX_LISTED_CHOICES, InputError
from multiome_bench.io.readers.r_assays import (
    RAssay,
    is_seurat,
    is_supported,
    list_assays,
    list_slot_items,
)
from multiome_bench.io.readers.r_conversion import convert_data_frame, is_in_memory_matrix
from multiome_bench.io.readers.r_remedies import (
    EXPERIMENT_EXPORT_LINES,
    SEURAT_EXPORT_LINES,
    RSource,
    format_archr_remedy,
    quote_string,
)
from multiome_bench.io.readers.r_serialization import RValue, open_r_file
from multiome_bench.utils.accounting import record_filter

# Assays that are computed from the counts of another assay.
TRANSFORMED_ASSAY_PATTERN = (
    r"(?i)(?<![a-z])sct(?![a-z])|sctransform|integrated|sketch|reconstructed|imputed|magic|alra"
)
# Assays whose features are not peaks, and whose values are not gene expression.
OTHER_ASSAY_PATTERN = (
    r"(?i)activit|gene.?score|chromvar|motif|predict|antibody|protein|spliced|ambiguous|crispr"
    r"|spike|hash|(?<![a-z])(act|ga|adt|hto|cite|cmo|ercc|gdo)(?![a-z])"
)
RNA_ASSAY_PATTERN = r"(?i)(sc|sn)?rna|gex|gene.?expression"
TILE_ASSAY_PATTERN = r"(?i)(?<![a-z])(bin|tile|window)"
# Gene activity and peaks count the same fragments, so their totals are nearly proportional. The
# depths of two libraries of one nucleus share far less than 90% of their variance.
MIN_ACTIVITY_CORRELATION = 0.95
MIN_ACTIVITY_CELL_COUNT = 50


def read_mudata(path: Path, notes: list[str]) -> MuData:
    """Implement `r_objects.read_r_object` for an .rds or .rda file."""
    with open_r_file(path) as variables, catch_warnings():
        # Repeated names are resolved later, by the same rules as for every other input.
        filterwarnings("ignore", ".*(names are not unique|Duplicated obs_names|var_names are not)")
        source, value = _select_object(path, variables, notes)
        assays = list_assays(value)
        selected, reasons = {}, {}
        for modality in ("rna", "atac"):
            if selection := _select_assay(assays, modality, source, value):
                selected[modality], reasons[modality] = selection
        if not selected:
            raise InputError(
                f"none of the assays {[assay.name for assay in assays]} holds counts of genes or "
                "peaks. Name the assay of gene expression RNA, and that of peaks ATAC."
            )
        for assay in selected.values():
            _validate_layers(assay, source, value)
        modalities: dict[str, AnnData] = {}
        # In the order of the file, which is then decompressed only once more.
        for assay in assays:
            if names := [modality for modality in selected if selected[modality] is assay]:
                modalities |= _load_modalities(assay, names, notes)
        if is_seurat(value) and _is_gene_activity(assays, selected, modalities, notes):
            del selected["rna"]
        if len(assays) > len(selected):
            notes.extend(
                f"Read the {modality.upper()} counts of {path.resolve().name} from the assay "
                f"{assay.name!r}{reasons[modality]} "
                f"(assays: {', '.join(other.name for other in assays)})."
                for modality, assay in selected.items()
            )
        return MuData({modality: modalities[modality] for modality in selected})


def _select_object(
    path: Path, variables: dict[str, RValue], notes: list[str]
) -> tuple[RSource, RValue]:
    """Return the only supported object among `variables` and their list elements."""
    values: dict[str, tuple[RSource, RValue]] = {}
    for variable, value in variables.items():
        values[variable] = RSource(path, variable), value
        for number, (name, element) in enumerate(value.list_items(), 1):
            subscript = f"[[{quote_string(name) if name else number}]]"
            values[variable + subscript] = RSource(path, variable, subscript), element
    supported = [name for name, (_, value) in values.items() if is_supported(value)]
    if len(supported) == 1:
        if supported[0] and len(values) > 1:
            notes.append(f"Read the R object {supported[0]} of {path.resolve().name}.")
        return values[supported[0]]
    if supported:
        raise InputError(
            f"it holds {len(supported)} objects with counts: "
            f"{', '.join(supported[:MAX_LISTED_CHOICES])}. Save the one to use in a file of its "
            "own, or save each and list them in a samplesheet. "
            f"{values[supported[0]][0].format_script([], [])}"
        )
    for source, value in values.values():
        if "ArchRProject" in value.classes:
            raise InputError(format_archr_remedy(source))
        if "seurat" in value.classes:
            script = source.format_script(["Seurat"], ["object <- UpdateSeuratObject(object)"])
            raise InputError(f"it holds an object of Seurat 2 or earlier. {script}")
    classes = sorted(
        {(value.classes or ["plain vector or list"])[0] for value in variables.values()}
    )
    raise InputError(
        f"it holds no Seurat object or SingleCellExperiment, only: {', '.join(classes) or 'NULL'}. "
        "In R, put the counts in one, as with Seurat::CreateSeuratObject(counts), and save that "
        "with saveRDS()."
    )


def _select_assay(
    assays: list[RAssay], modality: str, source: RSource, value: RValue
) -> tuple[RAssay, str] | None:
    """Return the assay with the raw counts of `modality`, if any, and the clause that says why."""
    measured = [
        assay
        for assay in assays
        if assay.masks[modality].any() and not re.search(OTHER_ASSAY_PATTERN, assay.name)
    ]
    if not measured:
        return None
    candidates = [
        assay
        for assay in measured
        if "SCTAssay" not in assay.value.classes
        and not re.search(TRANSFORMED_ASSAY_PATTERN, assay.name)
    ]
    if not candidates:
        raise InputError(
            f"it has no raw {modality.upper()} counts, only the transformed assays "
            f"{[assay.name for assay in measured]}. Save an object that still has the assay that "
            "they were computed from."
        )
    if modality == "rna":
        preferred = [assay for assay in candidates if re.fullmatch(RNA_ASSAY_PATTERN, assay.name)]
    else:
        preferred = [assay for assay in candidates if not re.search(TILE_ASSAY_PATTERN, assay.name)]
    candidates = preferred or candidates
    candidates = [assay for assay in candidates if assay.layers] or candidates[:1]
    reason = ""
    if len(candidates) > 1:
        candidates, reason = _resolve_tie(candidates, value)
    if len(candidates) > 1:
        names = [assay.name for assay in candidates]
        name = quote_string(names[0])
        if is_seurat(value):
            lines = [f"DefaultAssay(object) <- {name}"]
            lines += [f"object[[{quote_string(other)}]] <- NULL" for other in names[1:]]
        else:
            lines = [f"altExp(object, {quote_string(other)}) <- NULL" for other in names[1:]]
        raise InputError(
            f"the assays {names} all hold {modality.upper()} counts, and the object does not show "
            f"which to use. These lines select {name}. "
            f"{source.format_script([_get_package(value)], lines)}"
        )
    return candidates[0], reason


def _resolve_tie(candidates: list[RAssay], value: RValue) -> tuple[list[RAssay], str]:
    """Keep the assay that the object was analysed with, and return the evidence for it."""
    if defaults := [assay for assay in candidates if assay.is_default]:
        return defaults, ", which is the default"
    used_names = {
        name
        for reduction in list_slot_items(value, "reductions").values()
        for name in reduction.get_names("assay.used") or []
    }
    used = [assay for assay in candidates if assay.name in used_names]
    return used or candidates, ", which its reductions were computed from"


def _get_package(value: RValue) -> str:
    return "Seurat" if is_seurat(value) else "SingleCellExperiment"


def _validate_layers(assay: RAssay, source: RSource, value: RValue) -> None:
    """Raise `InputError` unless the file holds exactly one matrix of counts for `assay`."""
    has_detached_layers = _has_detached_layers(assay, value)
    external = [layer.matrix for layer in assay.layers if not is_in_memory_matrix(layer.matrix)]
    if external or has_detached_layers:
        class_slot = external[0].find_attribute("class") if external else None
        kind = f"a {class_slot.load_strings()[0]}" if class_slot else "stored elsewhere"
        packages = [_get_package(value), *((class_slot and class_slot.get_names("package")) or [])]
        if is_seurat(value):
            reader = "LoadSeuratRds" if has_detached_layers else "readRDS"
            script = source.format_script(packages, SEURAT_EXPORT_LINES, reader)
        else:
            # saveHDF5SummarizedExperiment() stores paths that are relative to the .rds file.
            directory_line = f"setwd({quote_string(source.path.resolve().parent)})"
            script = source.format_script(packages, [directory_line, *EXPERIMENT_EXPORT_LINES])
        raise InputError(
            f"the counts of the assay {assay.name!r} are not an ordinary matrix, but {kind}. "
            f"BPCells and HDF5Array keep counts outside the R file. {script}"
        )
    if not assay.layers:
        raise InputError(
            f"the assay {assay.name!r} has no raw counts, only normalised values. Save an object "
            "that still has its counts: DietSeurat() and some converters remove them."
        )
    if names := assay.find_conflicting_layers():
        first, assay_name = quote_string(names[0]), quote_string(assay.name)
        if is_seurat(value):
            lines = [
                f"LayerData(object[[{assay_name}]], {quote_string(name)}) <- NULL"
                for name in names[1:]
            ]
        else:
            experiment = "object" if assay.is_default else f"altExp(object, {assay_name})"
            lines = [f'assay({experiment}, "counts") <- assay({experiment}, {first})']
        raise InputError(
            f"the matrices {names} of the assay {assay.name!r} could each be the counts of the "
            f"same cells. These lines select {first}. "
            f"{source.format_script([_get_package(value)], lines)}"
        )


def _has_detached_layers(assay: RAssay, value: RValue) -> bool:
    """Return whether `SaveSeuratRds` has removed on-disk counts layers from `assay`."""
    record = list_slot_items(value, "tools").get("SaveSeuratRds")
    if record is None:
        return False
    table = convert_data_frame(record)
    names = table.loc[table["assay"] == assay.name, "layer"]
    return not set(names[names.str.startswith("counts")]) <= {layer.name for layer in assay.layers}


def _load_modalities(assay: RAssay, names: list[str], notes: list[str]) -> dict[str, AnnData]:
    """Load the counts of `assay`, and return the part of each modality in `names`."""
    counts, cell_indices = assay.load_counts()
    reason = f"that are in no counts layer of the assay {assay.name!r}"
    record_filter(notes, "cells", len(assay.obs), len(cell_indices), reason)
    if len(assay.layers) > 1:
        notes.append(f"Joined the {len(assay.layers)} counts layers of the assay {assay.name!r}.")
    feature_count = sum(int(assay.masks[name].sum()) for name in names)
    reason = f"of the assay {assay.name!r} that are not {' or '.join(map(str.upper, names))}"
    record_filter(notes, "features", len(assay.var), feature_count, reason)
    return {
        name: AnnData(
            counts if assay.masks[name].all() else counts[:, assay.masks[name]],
            obs=assay.obs.iloc[cell_indices],
            var=assay.build_feature_table(name),
        )
        for name in names
    }


def _is_gene_activity(
    assays: list[RAssay],
    selected: dict[str, RAssay],
    modalities: dict[str, AnnData],
    notes: list[str],
) -> bool:
    """Detect gene activity in an assay named RNA, which is where Signac's tutorials store it.

    Such an assay was added after an assay of peaks, and its totals follow those of the peaks.
    """
    if len(selected) < 2 or selected["rna"].name.lower() == "gex":
        return False
    name = selected["rna"].name
    first_measured = next(
        assay for assay in assays if assay is selected["rna"] or assay.masks["atac"].any()
    )
    if first_measured is selected["rna"]:
        return False
    rna, atac = modalities["rna"], modalities["atac"]
    correlation = 0.0
    if rna.obs_names.equals(atac.obs_names) and rna.n_obs >= MIN_ACTIVITY_CELL_COUNT:
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(np.log1p([rna.X.sum(axis=1), atac.X.sum(axis=1)]))[0, 1]
    if correlation >= MIN_ACTIVITY_CORRELATION:
        notes.append(
            f"Ignored the assay {name!r} as gene activity: it was added after the peaks, and its "
            f"totals per cell follow theirs (r = {correlation:.2f}). If it is measured RNA, "
            "rename it to GEX."
        )
        return True
    notes.append(
        f"The assay {name!r} was added after the peaks, and is read as measured RNA. Check that it "
        "is not gene activity, which Signac's tutorials store under the name RNA."
    )
    return False
