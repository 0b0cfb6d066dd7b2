"""Background peaks for the link test, matched on GC content, length and total count."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.blocks.normalize import compute_zscores
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.utils.typing import Array

# With fewer candidates on other chromosomes, peaks on the tested peak's chromosome are used too.
MIN_BACKGROUND_COUNT = 10
# The expression of this many genes in a block of cells fits in the CPU cache.
MAX_GROUP_SIZE = 320


class BackgroundGroup(NamedTuple):
    """Peak-gene pairs that have a common set of background peaks.

    Attributes
    ----------
    pair_indices
        Shape (n_group_pairs,): indices into the tested pairs.
    peak_indices
        Shape (n_group_peaks,): the row indices of the background peaks.
    mask
        Shape (n_group_pairs, n_group_peaks): whether the peak is a background of the pair.
    """

    pair_indices: Array
    peak_indices: Array
    mask: Array


def build_empty_backgrounds(n_pairs: int) -> list[BackgroundGroup]:
    """Split `n_pairs` pairs into groups that have no background peaks."""
    groups = []
    for chunk in iter_chunks(n_pairs, 1, MAX_GROUP_SIZE):
        pair_indices = np.arange(chunk.start, chunk.stop)
        mask = np.empty((len(pair_indices), 0), bool)
        groups.append(BackgroundGroup(pair_indices, np.empty(0, int), mask))
    return groups


def sample_stratified_backgrounds(
    peaks: pd.DataFrame, tested_peaks: Array, n_backgrounds: int, rng: np.random.Generator
) -> list[BackgroundGroup]:
    """Sample each pair's backgrounds from the stratum of its peak, on other chromosomes.

    A stratum has 2 to 4 times `n_backgrounds` peaks with similar covariates, or all peaks if there
    are fewer.

    Parameters
    ----------
    peaks
        Has the columns `chrom`, `start`, `end`, `gc` and `count`.
    tested_peaks
        Shape (n_pairs,): the row index in `peaks` of each pair's peak.
    n_backgrounds
        The maximum number of background peaks of each pair.
    rng
        Shuffles the peaks of each stratum.

    Returns
    -------
    The pairs of each stratum, in groups of at most `MAX_GROUP_SIZE`.
    """
    if not len(tested_peaks):
        return []
    covariates = _build_covariates(peaks)
    covariates[:, :2] = np.log(covariates[:, :2].clip(1))
    chrom_codes = pd.factorize(peaks["chrom"])[0]
    strata = list(
        _iter_strata(compute_zscores(covariates).T.copy(), np.arange(len(peaks)), 2 * n_backgrounds)
    )
    stratum_by_peak = np.empty(len(peaks), int)
    for index, stratum in enumerate(strata):
        stratum_by_peak[stratum] = index
    pairs_by_stratum = _group_indices(stratum_by_peak[tested_peaks], len(strata))
    groups = []
    for stratum, pair_indices in zip(strata, pairs_by_stratum, strict=True):
        pair_peaks = tested_peaks[pair_indices]
        candidates = rng.permutation(stratum)
        # The pairs on one chromosome share their mask, unless they have too few candidates.
        chroms, chrom_indices = np.unique(chrom_codes[pair_peaks], return_inverse=True)
        is_other_chrom = chroms[:, None] != chrom_codes[candidates]
        mask = _keep_first(is_other_chrom, n_backgrounds)[chrom_indices]
        has_too_few = (is_other_chrom.sum(1) < MIN_BACKGROUND_COUNT)[chrom_indices]
        mask[has_too_few] = _keep_first(pair_peaks[has_too_few, None] != candidates, n_backgrounds)
        is_used = mask.any(0)
        groups += [
            BackgroundGroup(pair_indices[chunk], candidates[is_used], mask[chunk, is_used])
            for chunk in iter_chunks(len(pair_indices), 1, MAX_GROUP_SIZE)
        ]
    return groups


def sample_signac_backgrounds(
    peaks: pd.DataFrame, tested_peaks: Array, n_backgrounds: int, rng: np.random.Generator
) -> list[BackgroundGroup]:
    """Sample each tested peak's backgrounds from other chromosomes, with Signac's weights.

    A candidate's weight is the product, over the covariates, of the standard normal density of
    its unscaled difference from the tested peak. Differences above 3 contribute a factor of 1e-4.

    Parameters
    ----------
    peaks
        Has the columns `chrom`, `start`, `end`, `gc` and `count`.
    tested_peaks
        Shape (n_pairs,): the row index in `peaks` of each pair's peak.
    n_backgrounds
        The maximum number of background peaks of each pair.
    rng
        Samples the backgrounds.

    Returns
    -------
    One group for each distinct tested peak.
    """
    covariates = _build_covariates(peaks).T.astype(np.float32, order="C")
    chrom_codes = pd.factorize(peaks["chrom"])[0]
    groups = []
    for peak, pair_indices in enumerate(_group_indices(tested_peaks, len(peaks))):
        if not len(pair_indices):
            continue
        squares = np.square(covariates - covariates[:, peak, None])
        log_weights = np.where(squares <= 9, -squares / 2 - np.log(2 * np.pi) / 2, np.log(1e-4))
        candidates = np.flatnonzero(chrom_codes != chrom_codes[peak])
        if len(candidates) < MIN_BACKGROUND_COUNT:
            candidates = np.delete(np.arange(len(peaks)), peak)
        # The candidates with the smallest keys are a weighted sample without replacement.
        keys = rng.standard_exponential(len(candidates)) / np.exp(log_weights.sum(0)[candidates])
        if len(candidates) > n_backgrounds:
            candidates = candidates[np.argpartition(keys, n_backgrounds)[:n_backgrounds]]
        mask = np.ones((len(pair_indices), len(candidates)), bool)
        groups.append(BackgroundGroup(pair_indices, candidates, mask))
    return groups


def _build_covariates(peaks: pd.DataFrame) -> Array:
    """Return total count, length and GC content, with shape (n_peaks, 3)."""
    gc = peaks["gc"].fillna(peaks["gc"].mean()).fillna(0)
    return np.column_stack([peaks["count"], peaks["end"] - peaks["start"], gc]).astype(np.float64)


def _keep_first(mask: Array, count: int) -> Array:
    """Return `mask` with only the first `count` True values of each row."""
    return mask & (mask.cumsum(1) <= count)


def _group_indices(codes: Array, n_codes: int) -> list[Array]:
    """Return the indices at which each code occurs."""
    ends = np.bincount(codes, minlength=n_codes).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def _iter_strata(covariates: Array, peak_indices: Array, min_size: int) -> Iterator[Array]:
    """Split `peak_indices` recursively at the median of the row of `covariates` of largest SD."""
    if len(peak_indices) < 2 * min_size:
        yield peak_indices
        return
    values = covariates.take(peak_indices, axis=1)
    order = np.argsort(values[values.std(1).argmax()], kind="stable")
    for half in np.array_split(peak_indices[order], 2):
        yield from _iter_strata(covariates, half, min_size)
