"""Selection of one modality's raw counts among the matrices of an AnnData."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.io.readers.count_evidence import (
    MIN_CORRELATION,
    compute_correlations,
    describe_normalization,
    find_correlated_source,
    find_exact_sources,
    is_clipped_copy,
    is_monotonic_transform,
)
from multiome_bench.io.readers.lazy_matrix import LazyMatrix, select_sample_blocks
from multiome_bench.numerics.packed import PackedMatrix, pack_matrix, sum_entries, transform_rows
from multiome_bench.numerics.sparse import replace_values_and_prune, sum_row_blocks, sum_rows
from multiome_bench.utils.typing import Array, Sparse

SAMPLE_COLUMN_COUNT = 4096
COUNTS_NAME_PATTERN = re.compile(r"(?i)count|umi|raw")
RAW_NAME_PATTERN = re.compile(r"(?i)(?<![a-z])raw")
# The layers of RNA velocity, each of which holds a part of the counts.
PARTIAL_NAME_PATTERN = re.compile(r"(?i)spliced|ambiguous|spanning|nascent|mature|intron")


class ModalityMatrix(NamedTuple):
    """The indices `columns` of `matrix` that belong to one modality, and their `features`."""

    matrix: LazyMatrix
    columns: Array
    features: pd.DataFrame

    @property
    def has_all_columns(self) -> bool:
        """Whether `matrix` holds no other features."""
        return len(self.columns) == self.matrix.shape[1]

    def read_preview(self) -> Array:
        """Read some of the values."""
        if self.has_all_columns:
            return self.matrix.leading_values
        return self.matrix.read_sample(self.columns[_select_columns(len(self.columns))]).data

    def load_values(self) -> PackedMatrix:
        """Load all values."""
        if self.has_all_columns:
            return self.matrix.values
        # The columns ascend, so each row stays sorted.
        return pack_matrix(
            transform_rows(self.matrix.values, lambda _, block: block[:, self.columns])
        )


def select_count_matrix(
    matrices: Mapping[str, ModalityMatrix], layer: str | None, modality: str, notes: list[str]
) -> tuple[str, PackedMatrix]:
    """Load `layer`, or else the matrix of whole numbers that X was derived from.

    Parameters
    ----------
    matrices
        X, the layers and `raw`, by name. Only the selected one is loaded.
    layer
        The name that the user selected, if any. Its counts may be fractional.
    modality
        "rna" or "atac", for messages.
    notes
        Receives a sentence if there was a choice, or if counts were rounded.

    Returns
    -------
    The name of the matrix, and its counts.
    """
    label = modality.upper()
    if layer:
        if layer not in matrices:
            raise build_unknown_name_error("layer (--layer)", layer, matrices)
        return layer, _load_named_layer(matrices, layer, label, notes)
    candidates = sorted(matrices, key=_get_layer_priority)
    candidates = [name for name in candidates if _may_hold_counts(matrices, name)]
    while candidates:
        name, reason = _choose_candidate(matrices, candidates, label)
        counts = matrices[name].load_values()
        if _holds_counts(counts):
            if reason:
                notes.append(
                    f"{label} has whole numbers in {', '.join(candidates)}. Took {name}, {reason}."
                )
            return name, counts
        candidates.remove(name)
    raise _build_missing_counts_error(matrices, label)


def _may_hold_counts(matrices: Mapping[str, ModalityMatrix], name: str) -> bool:
    # The only matrix of a multiome file is loaded anyway, so sampling it would cost time.
    if len(matrices) == 1 and _are_counts(matrices[name].matrix.leading_values):
        return True
    return _are_counts(matrices[name].read_preview())


def _choose_candidate(
    matrices: Mapping[str, ModalityMatrix], candidates: list[str], label: str
) -> tuple[str, str]:
    """Return one of `candidates` and the reason, which is empty if there was no alternative."""
    if len(candidates) == 1 and (candidates[0] == "X" or _is_named_as_counts(candidates[0])):
        return candidates[0], ""
    samples = _read_aligned_samples(
        {name: matrices[name] for name in ("X", *candidates) if name in matrices}
    )
    distinct: dict[str, Array] = {}
    for name in candidates:
        is_redundant = any(np.array_equal(samples[name], other) for other in distinct.values())
        if not is_redundant and not any(
            is_clipped_copy(samples[name], samples[other]) for other in candidates
        ):
            distinct[name] = samples[name]
    reference = samples["X"] if "X" in samples and samples["X"].any() else None

    if "X" in distinct and "counts" not in distinct:
        choice = _find_source_of_integer_x(distinct)
    else:
        choice = None if reference is None else _find_source(reference, distinct)
    reason = "which is the main matrix" if choice == "X" else "from which X was derived"
    if "counts" in distinct and (
        choice in (None, "X", "counts") or not _is_contradicted(samples, choice)
    ):
        choice, reason = "counts", "because of its name"
    elif choice is None and len(distinct) == 1:
        (name,) = distinct
        aliases = [other for other in candidates if np.array_equal(samples[other], samples[name])]
        is_unopposed = reference is None and not PARTIAL_NAME_PATTERN.search(name)
        if is_unopposed or any(map(_is_named_as_counts, aliases)):
            choice, reason = name, "which is not binarised or empty"
    if choice is None:
        raise _build_ambiguity_error({name: matrices[name] for name in distinct}, label)
    return choice, reason if len(distinct) > 1 or choice != candidates[0] else ""


def _find_source(reference: Array, candidates: Mapping[str, Array]) -> str | None:
    """Return the candidate that `reference` was derived from, or None if that is not evident."""
    sources = find_exact_sources(reference, candidates)
    if len(sources) == 1:
        return sources[0]
    name = find_correlated_source(
        reference, {name: candidates[name] for name in sources or candidates}
    )
    # A part of the counts also correlates with X.
    return None if name is None or PARTIAL_NAME_PATTERN.search(name) else name


def _find_source_of_integer_x(candidates: Mapping[str, Array]) -> str | None:
    """Return "X", unless it is a transform of another candidate or another claims to be raw."""
    main = candidates["X"]
    others = {name: sample for name, sample in candidates.items() if name != "X"}
    transforms = [
        name
        for name, sample in others.items()
        if is_monotonic_transform(sample, main)
        and (sample.sum() >= main.sum() or not is_monotonic_transform(main, sample))
    ]
    others = {name: sample for name, sample in others.items() if name not in transforms}
    if sources := [name for name, sample in others.items() if is_monotonic_transform(main, sample)]:
        return sources[0] if len(sources) == 1 else None
    is_binary = main.max() <= 1
    has_conflict = any(
        (is_binary or RAW_NAME_PATTERN.search(name)) and not PARTIAL_NAME_PATTERN.search(name)
        for name in others
    )
    return None if has_conflict else "X"


def _is_contradicted(samples: Mapping[str, Array], source: str | None) -> bool:
    """Return whether the layer `counts` is only a part of X's `source`, or unrelated to X.

    Otherwise `source` is a corrected version of it, as from SoupX or SCTransform.
    """
    counts = samples["counts"]
    if source is not None and (counts <= samples[source]).all():
        return True
    return compute_correlations(samples["X"], {"counts": counts})["counts"] < MIN_CORRELATION


def _read_aligned_samples(matrices: Mapping[str, ModalityMatrix]) -> dict[str, Array]:
    """Read the same cells and features of each matrix as a dense array. `raw` has other columns."""
    names = next(iter(matrices.values())).features.index
    positions = {}
    for key, matrix in matrices.items():
        index = matrix.features.index
        if index.equals(names):
            positions[key] = np.arange(len(names))
            continue
        unique_positions = np.flatnonzero(~index.duplicated(keep=False))
        matches = index[unique_positions].get_indexer(names)
        if (matches >= 0).any():
            positions[key] = np.where(matches >= 0, unique_positions[matches], -1)
        else:
            # With other identifiers, the matrices can only agree if they have the same order.
            positions[key] = np.arange(len(names)) % len(index)
    shared = np.flatnonzero(np.min(list(positions.values()), 0) >= 0)
    selected = shared[_select_columns(len(shared))]
    return {
        key: matrix.matrix.read_sample(matrix.columns[positions[key][selected]]).toarray()
        for key, matrix in matrices.items()
    }


def _load_named_layer(
    matrices: Mapping[str, ModalityMatrix], name: str, label: str, notes: list[str]
) -> PackedMatrix:
    matrix = matrices[name]
    counts = matrix.load_values() if _may_hold_counts(matrices, name) else None
    if counts is not None and _holds_counts(counts):
        return counts
    if (problem := _describe_values(matrix)) is None:
        counts = matrix.load_values() if counts is None else counts
        if (problem := _describe_invalid_values(_sum_extreme_values(counts))) is None:
            total = sum_entries(counts)
            counts = pack_matrix(transform_rows(counts, _round_values))
            notes.append(
                f"Rounded the fractional {label} counts of {name} to the nearest whole number "
                f"({total:,.0f} counts in, {sum_entries(counts):,.0f} out)."
            )
            return counts
    alternatives = [
        key for key in matrices if key != name and _are_counts(matrices[key].read_preview())
    ]
    remedy = (
        f"Omit --layer, or name a matrix of whole numbers: {', '.join(alternatives)}."
        if alternatives
        else "Save the counts from before normalisation as the layer 'counts'."
    )
    raise InputError(
        f"there are no raw counts in {name} (--layer): its {label} values are {problem}. {remedy}"
    )


def _describe_values(matrix: ModalityMatrix) -> str | None:
    """Return why a sample of fractional values cannot be counts, or None if they can."""
    return _describe_invalid_values(matrix.read_preview()) or describe_normalization(
        matrix.matrix.read_sample(matrix.columns)
    )


def _describe_invalid_values(values: Array) -> str | None:
    if not np.isfinite(values).all():
        return "partly missing or infinite"
    return "scaled or centred (some are negative)" if (values < 0).any() else None


def _build_missing_counts_error(matrices: Mapping[str, ModalityMatrix], label: str) -> InputError:
    problems = {name: _describe_values(matrix) for name, matrix in matrices.items()}
    descriptions = "; ".join(
        f"those of {name} are {problem or 'not all whole numbers'}"
        for name, problem in problems.items()
    )
    fractional = next((name for name, problem in problems.items() if problem is None), None)
    remedy = (
        f"If {fractional} holds corrected counts, as from SoupX, pass --layer {fractional} to have "
        "them rounded."
        if fractional
        else "Save the counts from before normalisation as the layer 'counts', or as another layer "
        "that --layer names."
    )
    return InputError(
        f"there are no raw counts in {', '.join(matrices)}. Of the {label} values, {descriptions}. "
        f"{remedy}"
    )


def _build_ambiguity_error(candidates: Mapping[str, ModalityMatrix], label: str) -> InputError:
    descriptions = ", ".join(
        f"{name} (about {sum_rows(matrix.matrix.read_sample(matrix.columns)).mean():,.0f} per cell)"
        for name, matrix in candidates.items()
    )
    return InputError(
        f"it cannot be established which matrix holds the raw {label} counts that X was derived "
        f"from. The candidates are: {descriptions}. Name one with --layer, or save the counts in "
        "layers['counts']."
    )


def _select_columns(column_count: int) -> Array:
    return np.r_[*select_sample_blocks(column_count, SAMPLE_COLUMN_COUNT)]


def _is_named_as_counts(name: str) -> bool:
    return bool(COUNTS_NAME_PATTERN.search(name)) and not PARTIAL_NAME_PATTERN.search(name)


def _get_layer_priority(name: str) -> tuple[bool, bool, bool]:
    return name != "counts", name != "X", "count" not in name


def _sum_extreme_values(matrix: PackedMatrix) -> Array:
    """Return the sums of the blocks' minima and maxima, which keep any negative sign or NaN."""

    def sum_block(_: slice, block: Sparse) -> Array:
        return np.array([block.data.min(initial=0), block.data.max(initial=0)], float)

    return sum_row_blocks(matrix, sum_block)


def _round_values(_: object, block: Sparse) -> Sparse:
    return replace_values_and_prune(block, np.rint(block.data))


def _holds_counts(matrix: PackedMatrix) -> bool:
    return not sum_row_blocks(matrix, lambda _, block: not _are_counts(block.data))


def _are_counts(values: Array) -> bool:
    return bool((np.isfinite(values) & (values >= 0) & (values == np.rint(values))).all())
