"""What each cell's own counts say about its type, whichever method integrates the cells."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from multiome_bench.algorithms.bridge.spaces import compute_components
from multiome_bench.blocks.calibration import fit_weights
from multiome_bench.blocks.covariates import regress_out_depth
from multiome_bench.blocks.depth_matching import compute_retained_fractions, thin_counts
from multiome_bench.blocks.label_transfer import compute_vote_fractions
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.blocks.novelty import (
    align_to_reference,
    compute_novelty_scores,
    compute_novelty_threshold,
)
from multiome_bench.blocks.reduce import compute_truncated_svd
from multiome_bench.blocks.weighted_counts import WeightedCounts
from multiome_bench.contract import Modality
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.integration.holdout import Holdout, assign_cell_columns
from multiome_bench.numerics.eigen import compute_top_eigenpairs
from multiome_bench.numerics.sparse import compute_reciprocal, encode_one_hot, sum_rows
from multiome_bench.utils.typing import Array

logger = logging.getLogger("multiome_bench")

N_COMPONENTS = 30
# Only the leading components matter, and they converge in a few passes.
SVD_TOLERANCE = 0.1
PCA_TOLERANCE = 0.05
N_FOLDS = 10
MIN_REFERENCE_CELLS = 30
COVARIANCE_SHRINKAGE = 0.1
# It bounds the evidence against a class, since real cells have heavier tails than a Gaussian.
MIN_PROBABILITY = 1e-4
NOVEL_VOTE_THRESHOLD_RANGE = 0.5, 0.9


@dataclass(frozen=True)
class ModalityEvidence:
    """The classification of a dataset's cells by one modality. Cells without it have NaN.

    Attributes
    ----------
    log_probabilities
        Shape (n_cells, n_classes). No cell's row depends on its own label.
    novelty
        Shape (n_cells,). A value above 1 marks a cell that is unlike the reference cells.
    """

    log_probabilities: Array
    novelty: Array


@dataclass(frozen=True)
class Evidence:
    """The evidence of both modalities.

    Attributes
    ----------
    names, codes
        The sorted labels, and each cell's index among them or -1.
    rna, atac
        Each is None if the modality has fewer than `MIN_REFERENCE_CELLS` reference cells.
    likelihoods
        Shape (n_cells, n_classes): the truth, as `blocks.calibration` takes it. It is a cell's
        label, or else the evidence of its RNA. A cell with neither, or a novel one, has zeros.
    novelty
        Shape (n_cells,): that of the RNA, or of the ATAC in an snATAC cell. It is NaN for a
        labelled cell, and where there is no evidence.
    """

    names: Array
    codes: Array
    rna: ModalityEvidence | None
    atac: ModalityEvidence | None
    likelihoods: Array
    novelty: Array


def compute_evidence(dataset: Dataset, holdout: Holdout | None, seed: int) -> Evidence:
    """Classify the RNA by the labelled cells, and then the ATAC by the multiome cells.

    The cells that `holdout` holds out are classified by the thinned counts that the method gets.
    The multiome cells outside its sample get no evidence of their ATAC.
    """
    labels = dataset.cells["label"].to_numpy()
    is_labelled = labels != ""
    names = np.unique(labels[is_labelled])
    codes = pd.Index(names).get_indexer(labels)
    has_rna = dataset.cells["has_rna"].to_numpy()
    likelihoods = (codes[:, None] == np.arange(len(names))).astype(np.float32)
    novelty = np.full(len(labels), np.nan, np.float32)
    rng = np.random.default_rng(seed)

    rna = _classify_modality(dataset, "rna", is_labelled, codes, likelihoods, rng)
    atac_codes = codes.copy()
    if rna is not None:
        novelty[has_rna] = rna.novelty[has_rna]
        is_inferred = has_rna & ~is_labelled & (rna.novelty <= 1)
        counts = np.bincount(codes[is_labelled & has_rna], minlength=len(names)) + 0.5
        likelihoods[is_inferred] = np.exp(rna.log_probabilities[is_inferred]) / counts
        atac_codes[is_inferred] = rna.log_probabilities[is_inferred].argmax(1)

    atac = None
    if not has_rna.all():
        is_anchor = is_labelled | (has_rna & (rna is not None))
        atac_dataset = dataset
        if holdout is not None:
            has_atac = dataset.cells["has_atac"] & (holdout.is_sampled | ~has_rna)
            atac_dataset = assign_cell_columns(holdout.dataset, has_atac=has_atac)
        atac = _classify_modality(atac_dataset, "atac", is_anchor, atac_codes, likelihoods, rng)
    if atac is not None:
        novelty[~has_rna] = atac.novelty[~has_rna]
    novelty[is_labelled] = np.nan
    return Evidence(names, codes, rna, atac, likelihoods, novelty)


def compute_lsi_scores(values: WeightedCounts, rng: np.random.Generator) -> Array:
    """Return an LSI of `values` without the effect of depth, for `whiten_scores`."""
    eigenvalues, vectors = compute_truncated_svd(
        [values.apply_damped_idf()], N_COMPONENTS + 1, rng, tolerance=SVD_TOLERANCE
    )
    return regress_out_depth(vectors * np.sqrt(np.maximum(eigenvalues, 0)), values.depths)


def compute_pca_scores(values: WeightedCounts, rng: np.random.Generator) -> Array:
    """Return a PCA of `values` without the effect of depth, for `whiten_scores`.

    Features are not scaled, since a fold change is measured best in abundant ones. Each centred
    cell is scaled to unit length, so that the noise of shallow cells does not fill the components.
    """
    mean = values.means
    squared_norms = values.compute_squared_row_norms() - 2 * (values @ mean[:, None])[:, 0]
    squared_norms += mean @ mean
    weights = compute_reciprocal(np.sqrt(np.maximum(squared_norms, 0)))[:, None]

    def multiply_block(block: Array) -> Array:
        product = values.multiply_gram(weights * block - (weights * block).mean(0))
        return weights * (product - product.mean(0))

    eigenvalues, vectors = compute_top_eigenpairs(
        multiply_block, values.shape[0], N_COMPONENTS + 1, rng=rng, tolerance=PCA_TOLERANCE
    )
    return regress_out_depth(vectors * np.sqrt(np.maximum(eigenvalues, 0)), values.depths)


def whiten_scores(scores: Array) -> Array:
    """Return points of unit length, in which a rare type's component counts like a common one's."""
    with np.errstate(invalid="ignore"):  # a component without variance gives 0 / 0
        return l2_normalize(np.nan_to_num(compute_components(scores - scores.mean(0)).whitened))


def _classify_modality(
    dataset: Dataset,
    modality: Modality,
    is_anchor: Array,
    codes: Array,
    likelihoods: Array,
    rng: np.random.Generator,
) -> ModalityEvidence | None:
    """Classify the cells with `modality`, after matching their depth and batches to the anchors.

    The arrays have a row for each cell of `dataset`. The reference cells are those with a code,
    which are all anchors. An anchor with the code -1 is known to be novel.
    """
    cells = dataset.cells
    rows = np.flatnonzero(cells[f"has_{modality}"])
    is_anchor, codes = is_anchor[rows], codes[rows]
    is_reference = codes >= 0
    if is_reference.sum() < MIN_REFERENCE_CELLS:
        return None
    logger.info("Comparing the cells' %s with that of the reference", modality.upper())
    counts = dataset.assays[modality].take_cells(rows).counts
    # A held-out cell, which is an anchor with neither RNA nor a label, is already thinned.
    is_full_depth = is_anchor & (cells["has_rna"] | (cells["label"] != "")).to_numpy()[rows]
    depths, fractions = sum_rows(counts), np.ones(len(rows))
    for group, target in ((is_full_depth, ~is_anchor), (~is_anchor, is_full_depth)):
        fractions[group] = compute_retained_fractions(depths[group], depths[target])
    values = WeightedCounts(thin_counts(counts, fractions, rng))
    batches = cells["batch"].to_numpy()[rows]
    try:
        scores = compute_lsi_scores(values, rng)
    except UnsuitableDataError:
        return None
    points = whiten_scores(align_to_reference(scores, is_anchor, batches))

    n_classes = likelihoods.shape[1]
    features = _compute_discriminant_features(points, codes, n_classes)
    weights = fit_weights(features[is_reference], likelihoods[rows[is_reference]])
    log_probabilities = np.full(likelihoods.shape, np.nan, np.float32)
    log_probabilities[rows] = log_softmax(features @ weights, 1)
    novelty = np.full(len(cells), np.nan, np.float32)
    if not is_reference.all():
        novelty[rows] = _compute_novelty(points, is_anchor, codes)
        # The LSI resolves types with rarely detected markers, and the PCA types that differ in
        # abundant features. Where the PCA is the worse classifier, it mostly adds false flags.
        scores = compute_pca_scores(values, rng.spawn(1)[0])
        if scores.shape[1] > 1:  # whitening drops the last component
            lsi_count = _count_correct_cells(points, codes)
            points = whiten_scores(align_to_reference(scores, is_anchor, batches))
            if _count_correct_cells(points, codes) >= lsi_count:
                novelty[rows] = np.fmax(novelty[rows], _compute_novelty(points, is_anchor, codes))
    return ModalityEvidence(log_probabilities, novelty)


def _fit_gaussians(points: Array, codes: Array, n_classes: int) -> tuple[Array, Array]:
    """Return the shrunk class means and the regularised covariance within classes."""
    sums = encode_one_hot(codes, n_classes).T @ points.astype(np.float64)
    means = sums / (np.bincount(codes, minlength=n_classes) + 1)[:, None]
    residuals = points - means[codes]
    covariance = residuals.T @ residuals / len(residuals)
    ridge = COVARIANCE_SHRINKAGE * covariance.diagonal().mean() + 1e-9
    return means, covariance + ridge * np.eye(len(covariance))


def _compute_discriminant_features(points: Array, codes: Array, n_classes: int) -> Array:
    """Return the log posterior and the log prior of a cross-fitted linear discriminant analysis.

    The cells whose code is not -1 train it. The result has shape (n_cells, n_classes, 2).
    """
    folds = np.arange(len(points)) % N_FOLDS
    folds[codes >= 0] = np.arange(np.sum(codes >= 0)) % N_FOLDS
    features = np.empty((len(points), n_classes, 2), np.float32)
    for fold in range(N_FOLDS):
        is_training = (codes >= 0) & (folds != fold)
        counts = np.bincount(codes[is_training], minlength=n_classes)
        means, covariance = _fit_gaussians(points[is_training], codes[is_training], n_classes)
        coefficients = np.linalg.solve(covariance, means.T)
        log_prior = np.log(counts + 0.5)
        scores = points[folds == fold] @ coefficients - (means * coefficients.T).sum(1) / 2
        log_posterior = log_softmax(scores + log_prior, 1)
        features[folds == fold, :, 0] = np.logaddexp(log_posterior, np.log(MIN_PROBABILITY))
        features[folds == fold, :, 1] = log_prior
    return features


def _count_correct_cells(points: Array, codes: Array) -> int:
    """Count the reference cells that the cross-fitted discriminant classifies correctly."""
    log_posterior = _compute_discriminant_features(points, codes, codes.max() + 1)[:, :, 0]
    return int(np.sum(log_posterior.argmax(1) == codes))


def _compute_novelty(points: Array, is_anchor: Array, codes: Array) -> Array:
    """Return each cell's novelty score as a multiple of the threshold."""
    is_reference = codes >= 0
    # Variation within the known types is no sign of a new one, so it is scaled down.
    _, covariance = _fit_gaussians(points[is_reference], codes[is_reference], codes.max() + 1)
    variances, axes = np.linalg.eigh(covariance)
    points = l2_normalize((points @ axes / np.sqrt(variances)).astype(np.float32))
    scores = compute_novelty_scores(points, is_reference)
    novelty = np.maximum(scores, 0) / compute_novelty_threshold(scores, is_reference)
    if (is_anchor == is_reference).all():
        return novelty
    # A cell is also novel if its nearest anchors are, which needs less depth to detect. On shallow
    # data known cells get such votes too, so they set the threshold.
    anchor_labels = np.where(is_anchor, np.where(is_reference, "known", "novel"), "")
    votes = compute_vote_fractions(points, anchor_labels, np.arange(len(points)))[1][:, 1]
    threshold = np.clip(np.quantile(votes[is_reference], 0.98), *NOVEL_VOTE_THRESHOLD_RANGE)
    return np.maximum(novelty, votes / threshold)
