"""Peak-gene links: correlations across cells, tested against matched background peaks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from annotated_types import Ge, Interval
from scipy.special import ndtr

from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.genomics.background_peaks import (
    BackgroundGroup,
    build_empty_backgrounds,
    sample_signac_backgrounds,
    sample_stratified_backgrounds,
)
from multiome_bench.genomics.intervals import find_overlaps, get_transcription_starts
from multiome_bench.genomics.link_correlations import Correlations, compute_correlations
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.numerics.packed import transform_rows
from multiome_bench.numerics.sparse import (
    compute_reciprocal,
    count_nonzero_per_column,
    iter_chunks,
    sum_columns,
)
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

# Genes and peaks must be detected in more cells than this.
DETECTION_THRESHOLD = 10


@dataclass(frozen=True)
class LinkTest:
    """The parameters of the link test. The defaults follow the text of Lee et al.

    The constructor does not check the bounds of the fields; `build_link_test` does.

    Attributes
    ----------
    distance
        The maximum distance in bases between a peak and a gene's transcription start site.
    n_backgrounds
        The maximum number of background peaks of each pair.
    p_value
        A pair is a link if its p-value is below this threshold.
    two_sided
        Whether negative z-scores can be significant. As in Signac, the p-value is then the
        probability of one tail, Φ(−|z|).
    min_correlation
        Only pairs whose absolute correlation exceeds this are tested. 0 disables the filter.
    min_candidates
        The minimum number of peaks within `distance` for a gene to be tested.
    signac_matching
        Whether backgrounds are sampled with Signac's weights, instead of from strata.
    one_gene_per_peak
        Whether only the link with the smallest p-value is retained for each peak.
    """

    distance: Annotated[int, Interval(ge=1, le=2**31 - 1)] = 50_000
    # The z-score needs the SD of at least 2 background correlations.
    n_backgrounds: Annotated[int, Ge(2)] = 100
    p_value: Annotated[float, Interval(gt=0, le=1)] = 0.05
    two_sided: bool = False
    min_correlation: Annotated[float, Interval(ge=0, lt=1)] = 0
    min_candidates: Annotated[int, Ge(1)] = 1
    signac_matching: bool = False
    one_gene_per_peak: bool = False


LINK_TESTS = {
    "paper": LinkTest(),
    "signac": LinkTest(
        n_backgrounds=200,
        two_sided=True,
        min_correlation=0.05,
        min_candidates=2,
        signac_matching=True,
    ),
}
# The scripts of Lee et al., except that those retain each peak's weakest link, by mistake.
LINK_TESTS["lee_script"] = replace(LINK_TESTS["signac"], one_gene_per_peak=True)


class PairedMatrices(NamedTuple):
    """The gene and peak values of a set of cells whose values have a common scale.

    Attributes
    ----------
    genes
        Shape (n_cells, n_genes): normalised or imputed expression.
    peaks
        Shape (n_cells, n_peaks): imputed accessibility, or measured counts if it has no `weights`.
    """

    genes: FactoredMatrix
    peaks: FactoredMatrix

    @classmethod
    def from_counts(cls, rna: Sparse, atac: Sparse, rows: Array | None = None) -> Self:
        """Build the matrices from the raw counts of paired cells.

        Parameters
        ----------
        rna
            Shape (n_cells, n_genes). It is log-normalised.
        atac
            Shape (n_cells, n_peaks).
        rows
            Shape (n_selected,): the row indices of the cells to use; by default all.
        """
        expression = transform_rows(rna, lambda _, block: log_normalize(block))
        return cls(FactoredMatrix(expression, rows=rows), FactoredMatrix(atac, rows=rows))


class PairScores(NamedTuple):
    """The scores of peak-gene pairs, with the correlations that form their null distribution.

    Attributes
    ----------
    pairs
        The columns of `score_pairs`, for the pairs that pass `LinkTest.min_correlation`.
    is_tested
        Shape (n_pairs,): whether the gene is detected in over `DETECTION_THRESHOLD` cells.
    detection_products
        Shape (n_pairs,): the gene's number of detecting cells multiplied by the peak's.
    groups, null_correlations
        The background peaks, and for each group the correlations with the shape of its `mask`.
    candidate_count
        The number of pairs that would be tested without `LinkTest.min_correlation`.
    """

    pairs: pd.DataFrame
    is_tested: Array
    detection_products: Array
    groups: list[BackgroundGroup]
    null_correlations: list[Array]
    candidate_count: int


def build_link_test(name: str, **changes: object) -> LinkTest:
    """Build a link test from a preset and validated changes to its fields.

    Parameters
    ----------
    name
        The name of a preset in `LINK_TESTS`: "paper", "signac" or "lee_script".
    **changes
        New values for fields of `LinkTest`. Each is converted to the type of its field.

    Raises
    ------
    InputError
        If the preset or a field is unknown, or if a value has the wrong type or is out of bounds.
    """
    if name not in LINK_TESTS:
        raise build_unknown_name_error("link test", name, LINK_TESTS)
    preset = LINK_TESTS[name]
    for field_name in changes:
        if field_name not in vars(preset):
            raise build_unknown_name_error("parameter of the link test", field_name, vars(preset))
    return apply_link_parameters(preset, changes)


def apply_link_parameters[T: DataclassInstance](defaults: T, changes: Mapping[str, object]) -> T:
    """Return `defaults` with `changes`, which are converted to the types of their fields.

    Raises
    ------
    InputError
        If a value has the wrong type or is out of bounds.
    """
    # Tasks that only construct a LinkTest must not spend start-up time on importing pydantic.
    from pydantic import TypeAdapter, ValidationError

    try:
        validated = TypeAdapter(type(defaults)).validate_python(changes)
    except ValidationError as error:
        messages = [
            f"The link test parameter {details['loc'][0]}={details['input']!r} is invalid. "
            f"{details['msg'].replace('Input should', 'It must')}."
            for details in error.errors()
        ]
        raise InputError(" ".join(messages)) from error
    # Only the changes are converted, so the other values keep their JSON representation.
    return replace(defaults, **{name: getattr(validated, name) for name in changes})


def score_pairs(
    cell_sets: Sequence[PairedMatrices],
    genes: pd.DataFrame,
    peaks: pd.DataFrame,
    test: LinkTest,
    seed: int,
) -> pd.DataFrame:
    """Test the correlation of each gene with each peak near its transcription start site.

    Parameters
    ----------
    cell_sets
        Correlations are computed within each set and averaged with the set sizes as weights, so
        that an offset between measured and imputed values cannot produce a link.
    genes
        One row for each gene column, with `chrom`, `start`, `end` and `strand`.
    peaks
        One row for each peak column, with `chrom`, `start`, `end` and `gc`.
    test
        The parameters of the test. `p_value` and `one_gene_per_peak` are not applied.
    seed
        The seed for sampling background peaks.

    Returns
    -------
    One row for each tested pair, with the columns `gene`, `peak`, `r` (Pearson's correlation),
    `z` (the z-score of `r` among the correlations with the background peaks) and `p`.
    """
    scores = compute_pair_scores(cell_sets, genes, peaks, test, seed)
    return scores.pairs[scores.is_tested].reset_index(drop=True)


def compute_pair_scores(
    cell_sets: Sequence[PairedMatrices],
    genes: pd.DataFrame,
    peaks: pd.DataFrame,
    test: LinkTest,
    seed: int,
) -> PairScores:
    """Score the pairs as `score_pairs` describes, and retain their background correlations."""
    peak_detection_counts, peak_totals = sum(
        (_summarize_counts(cell_set.peaks) for cell_set in cell_sets), np.zeros((2, len(peaks)))
    )
    peak_columns = np.flatnonzero(peak_detection_counts > DETECTION_THRESHOLD)
    peaks = peaks.iloc[peak_columns].assign(count=peak_totals[peak_columns])
    candidates = find_overlaps(_build_tss_windows(genes, test.distance), peaks)
    has_candidates = np.diff(candidates.indptr) >= test.min_candidates
    gene_columns = np.flatnonzero(has_candidates & (genes["start"] >= 0))
    pair_genes, pair_peaks = candidates[gene_columns].nonzero()
    pair_genes = gene_columns[pair_genes]

    def correlate_pairs(groups: list[BackgroundGroup]) -> Correlations:
        groups = [group._replace(peak_indices=peak_columns[group.peak_indices]) for group in groups]
        return compute_correlations(cell_sets, pair_genes, peak_columns[pair_peaks], groups)

    filtered_count = 0
    if test.min_correlation:
        r, _, gene_detection_counts = correlate_pairs(build_empty_backgrounds(len(pair_peaks)))
        is_correlated = abs(r) > test.min_correlation
        filtered_count = int(np.sum(gene_detection_counts[~is_correlated] > DETECTION_THRESHOLD))
        pair_genes, pair_peaks = pair_genes[is_correlated], pair_peaks[is_correlated]
    sample_backgrounds = (
        sample_signac_backgrounds if test.signac_matching else sample_stratified_backgrounds
    )
    groups = sample_backgrounds(peaks, pair_peaks, test.n_backgrounds, np.random.default_rng(seed))
    r, null_correlations, gene_detection_counts = correlate_pairs(groups)

    z = np.zeros(len(r))
    for group, null_r in zip(groups, null_correlations, strict=True):
        n_backgrounds = np.maximum(group.mask.sum(1), 2)
        mean = np.einsum("ij,ij->i", null_r, group.mask) / n_backgrounds
        deviations = (null_r - mean[:, None].astype(np.float32)) * group.mask
        variance = np.einsum("ij,ij->i", deviations, deviations) / (n_backgrounds - 1)
        inverse_sd = compute_reciprocal(np.sqrt(variance))
        z[group.pair_indices] = (r[group.pair_indices] - mean) * inverse_sd
    pairs = pd.DataFrame(
        {
            "gene": genes.index[pair_genes],
            "peak": peaks.index[pair_peaks],
            "r": r,
            "z": z,
            "p": ndtr(-abs(z) if test.two_sided else -z),
        }
    )
    is_tested = gene_detection_counts > DETECTION_THRESHOLD
    return PairScores(
        pairs,
        is_tested,
        gene_detection_counts * peak_detection_counts[peak_columns[pair_peaks]],
        groups,
        null_correlations,
        int(is_tested.sum()) + filtered_count,
    )


def call_links(
    cell_sets: Sequence[PairedMatrices],
    genes: pd.DataFrame,
    peaks: pd.DataFrame,
    test: LinkTest,
    seed: int,
) -> pd.DataFrame:
    """Call the significant peak-gene links.

    Parameters
    ----------
    cell_sets, genes, peaks, test, seed
        As for `score_pairs`.

    Returns
    -------
    The rows of `score_pairs` whose `p` is below `test.p_value`. With `test.one_gene_per_peak`,
    each peak has at most one row.
    """
    pairs = score_pairs(cell_sets, genes, peaks, test, seed)
    return select_links(pairs, test).reset_index(drop=True)


def select_links(pairs: pd.DataFrame, test: LinkTest) -> pd.DataFrame:
    """Apply `test.p_value` and `test.one_gene_per_peak` to `pairs`, and preserve its index."""
    links = pairs[pairs["p"] < test.p_value]
    if test.one_gene_per_peak:
        links = links.sort_values("p", kind="stable").drop_duplicates("peak").sort_index()
    return links


def _build_tss_windows(genes: pd.DataFrame, distance: int) -> pd.DataFrame:
    """Return the interval within `distance` bases of each gene's transcription start site."""
    tss = get_transcription_starts(genes)
    return genes.assign(start=tss - distance, end=tss + distance + 1)


def _summarize_counts(peaks: FactoredMatrix) -> Array:
    """Return each peak's detection count and total count, which are 0 for imputed values."""

    def summarize_chunk(cells: slice) -> Array:
        counts = peaks.read_measured(cells)
        return np.stack([count_nonzero_per_column(counts), sum_columns(counts)])

    chunks = iter_chunks(len(peaks) if peaks.is_measured else 0, 1, 1024)
    return sum(map_in_threads(summarize_chunk, chunks), np.zeros((2, peaks.n_features)))
