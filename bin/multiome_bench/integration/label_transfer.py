"""Transferring labels within an embedding, with a measured accuracy and calibrated confidence."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.blocks.calibration import (
    build_vote_features,
    constrain_to_winners,
    fit_weights,
    predict_probabilities,
)
from multiome_bench.blocks.label_transfer import compute_vote_fractions
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.errors import UnsuitableDataError, format_error
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.integration.accuracy import HeldOutVotes, measure_accuracy
from multiome_bench.integration.evidence import (
    MIN_REFERENCE_CELLS,
    Evidence,
    compute_evidence,
)
from multiome_bench.integration.holdout import EmbeddedCells, Holdout, build_holdout, embed_holdout
from multiome_bench.io.results import DataTypeTransferInfo, LabelTransferInfo
from multiome_bench.utils.typing import Array

logger = logging.getLogger("multiome_bench")

UNKNOWN_LABEL = "Unknown"
MIN_TESTED_CELLS = 25
# templates/integration.html states this threshold as 50%.
LOW_CONFIDENCE_THRESHOLD = 0.5


class LabelTransfer(NamedTuple):
    """The labels of an analysis. docs/labels.md describes the columns and the record."""

    obs: pd.DataFrame
    probabilities: pd.DataFrame
    record: LabelTransferInfo


@dataclass(frozen=True)
class TransferTest:
    """The held-out test of a labelled dataset. All methods share its cells and its evidence."""

    dataset: Dataset
    n_clusters: int | None
    seed: int

    @cached_property
    def holdout(self) -> Holdout | str:
        """The held-out cells, or the reason why there are none."""
        try:
            return build_holdout(self.dataset, self.seed)
        except UnsuitableDataError as error:
            return str(error)

    @cached_property
    def evidence(self) -> Evidence:
        """The evidence of the cells' own counts."""
        holdout = None if isinstance(self.holdout, str) else self.holdout
        return compute_evidence(self.dataset, holdout, self.seed)

    def find_obstacle(self) -> str | None:
        """Return the reason why no method can be tested, if there is one."""
        if isinstance(self.holdout, str):
            return self.holdout
        if len(self.evidence.names) < 2:
            return "all labelled cells have the same label"
        tested_count = self.evidence.likelihoods[self.holdout.cell_indices].any(1).sum()
        if self.evidence.atac is None or tested_count < MIN_TESTED_CELLS:
            return (
                f"the held-out test requires {MIN_TESTED_CELLS} held-out cells of a known type, "
                f"but found {tested_count}; label the multiome cells, or at least "
                f"{MIN_REFERENCE_CELLS} scRNA cells of the same types"
            )
        return None

    def run_method(self, script: MethodScript, parameters: Mapping[str, Any]) -> HeldOutVotes | str:
        """Run the method, and return the votes on the held-out cells or why there are none."""
        if obstacle := self.find_obstacle():
            return obstacle
        holdout, evidence = self.holdout, self.evidence
        assert isinstance(holdout, Holdout)
        assert evidence.atac is not None
        title = script.method.title
        logger.info("Testing %s on %d held-out cells", title, len(holdout.cell_indices))
        try:
            embedded = embed_holdout(holdout, script, parameters, self.n_clusters, self.seed)
        except Exception as error:  # a failed test must not discard a finished integration
            logger.warning("The held-out run of %s failed: %s", title, format_error(error))
            return f"the held-out run failed: {format_error(error)}"
        cell_indices = embedded.cell_indices
        rows = np.flatnonzero(
            np.isin(cell_indices, holdout.cell_indices) & evidence.likelihoods.any(1)[cell_indices]
        )
        fractions = _compute_votes(embedded, holdout.dataset, evidence.names)[rows]
        return HeldOutVotes(
            build_vote_features(fractions, evidence.atac.log_probabilities[cell_indices[rows]]),
            evidence.likelihoods[cell_indices[rows]],
            fractions.argmax(1),
        )


def transfer_labels(
    embedding: Array,
    cells: pd.DataFrame,
    test: TransferTest,
    held_out: HeldOutVotes | str,
    *,
    knows_labels: bool = False,
) -> LabelTransfer:
    """Label each row by the vote of the nearest labelled rows of other cells.

    Parameters
    ----------
    embedding, cells
        A method's embedding, and the table of its rows as `build_inputs` returns it.
    test
        The test of the dataset, which must have at least 2 labelled cells.
    held_out
        The result of `test.run_method` for the same method.
    knows_labels
        Whether the method received the scRNA cells' labels.
    """
    evidence, cell_indices = test.evidence, cells["row"].to_numpy()
    names, codes = evidence.names, evidence.codes[cell_indices]
    logger.info("Transferring labels from %d cells", np.sum(evidence.codes >= 0))
    fractions = _compute_votes(EmbeddedCells(embedding, cell_indices), test.dataset, names)
    winners = fractions.argmax(1)
    novelty = evidence.novelty[cell_indices]
    is_unknown = novelty > 1
    probabilities = _calibrate_votes(fractions, cells, test, held_out, knows_labels=knows_labels)

    best_guess = pd.Categorical.from_codes(winners, names)
    transferred = best_guess.copy()
    if is_unknown.any():
        transferred = transferred.set_categories(list(dict.fromkeys([*names, UNKNOWN_LABEL])))
        transferred[is_unknown] = UNKNOWN_LABEL
    obs = pd.DataFrame(
        {
            "label": pd.Categorical.from_codes(codes, names),
            "transferred_label": transferred,
            "transfer_best_guess": best_guess,
            "transfer_confidence": probabilities.max(1),
            "transfer_vote_fraction": fractions.max(1),
            "transfer_novelty": novelty,
        },
        cells.index,
    )
    record = _build_record(obs, cells, test, held_out)
    logger.info("%s", record["text"])
    return LabelTransfer(obs, pd.DataFrame(probabilities, cells.index, names), record)


def _compute_votes(embedded: EmbeddedCells, dataset: Dataset, names: Array) -> Array:
    """Return the vote fractions of all `names`, including those that `dataset` has hidden."""
    labels = dataset.cells["label"].to_numpy()[embedded.cell_indices]
    voted_names, voted = compute_vote_fractions(embedded.embedding, labels, embedded.cell_indices)
    fractions = np.zeros((len(voted), len(names)), np.float32)
    fractions[:, pd.Index(names).get_indexer(voted_names)] = voted
    return fractions


def _calibrate_votes(
    fractions: Array,
    cells: pd.DataFrame,
    test: TransferTest,
    held_out: HeldOutVotes | str,
    *,
    knows_labels: bool,
) -> Array:
    """Return each row's class probabilities, with NaN where no known cell is comparable."""
    evidence = test.evidence
    probabilities = np.full(fractions.shape, np.nan, np.float32)
    if len(evidence.names) < 2:
        return probabilities
    cell_indices, data_types = cells["row"].to_numpy(), cells["data_type"].to_numpy()
    is_atac_row = np.isin(data_types, [SNATAC, f"{MULTIOME}_atac"])
    is_labelled = evidence.codes[cell_indices] >= 0
    is_known = ~(evidence.novelty[cell_indices] > 1)

    def calibrate_rows(is_selected: Array, features: Array, weights: Array) -> None:
        for data_type in np.unique(data_types[is_selected]):
            rows = np.flatnonzero(is_selected & (data_types == data_type))
            probabilities[rows] = constrain_to_winners(
                predict_probabilities(features[rows], weights), fractions[rows].argmax(1)
            )

    if evidence.rna is not None:
        features = build_vote_features(fractions, evidence.rna.log_probabilities[cell_indices])
        is_training = is_labelled & ~is_atac_row
        if knows_labels:
            # The method placed these cells by their labels, so their votes overstate its accuracy.
            is_training &= data_types != SCRNA
        # On strings, np.isin compares every pair of elements.
        is_comparable = np.isin(data_types, list(set(data_types[is_training])))
        if is_training.any():
            likelihoods = evidence.likelihoods[cell_indices[is_training]]
            weights = fit_weights(features[is_training], likelihoods)
            calibrate_rows(is_known & is_comparable, features, weights)
        # The method may place a data type without labels worse than the labelled one, so that the
        # votes are of unknown worth there. The weights then select the RNA's evidence alone.
        is_other = ~is_comparable & cells["has_rna"].to_numpy()
        calibrate_rows(is_known & is_other, features, np.eye(features.shape[-1])[0])
    if evidence.atac is not None and not isinstance(held_out, str):
        features = build_vote_features(fractions, evidence.atac.log_probabilities[cell_indices])
        assert isinstance(test.holdout, Holdout)
        likelihoods = evidence.likelihoods[cell_indices]
        is_atac_half = (data_types == f"{MULTIOME}_atac") & likelihoods.any(1)
        is_atac_half &= test.holdout.is_sampled[cell_indices]
        if is_atac_half.any() and test.holdout.retained_fraction == 1:
            # Split cells of the snATAC cells' depth outnumber the held-out ones, and share the run.
            weights = fit_weights(features[is_atac_half], likelihoods[is_atac_half])
        else:
            weights = fit_weights(held_out.features, held_out.likelihoods)
        calibrate_rows(is_known & (data_types == SNATAC), features, weights)
    return probabilities


def _build_record(
    obs: pd.DataFrame, cells: pd.DataFrame, test: TransferTest, held_out: HeldOutVotes | str
) -> LabelTransferInfo:
    evidence = test.evidence
    # A split multiome cell counts once, by its RNA.
    is_unlabelled = obs["label"].isna() & (cells["data_type"] != f"{MULTIOME}_atac")
    unlabelled = obs[is_unlabelled]
    data_types = cells["data_type"][is_unlabelled].replace(f"{MULTIOME}_rna", MULTIOME)
    rows: list[DataTypeTransferInfo] = []
    for data_type in (SCRNA, MULTIOME, SNATAC):
        if len(group := unlabelled[data_types == data_type]):
            novelty, confidence = group["transfer_novelty"], group["transfer_confidence"]
            rows.append(
                {
                    "data_type": data_type,
                    "unlabelled": len(group),
                    "unknown": int((novelty > 1).sum()) if novelty.notna().any() else None,
                    "confidence": float(confidence.mean()) if confidence.notna().any() else None,
                }
            )
    record: LabelTransferInfo = {
        "labelled": int(np.sum(evidence.codes >= 0)),
        "unlabelled": len(unlabelled),
        "unsure": int((unlabelled["transfer_confidence"] < LOW_CONFIDENCE_THRESHOLD).sum()),
        "classes": [str(name) for name in evidence.names],
        "data_types": rows,
        "accuracy": None,
    }
    if isinstance(held_out, str):
        has_snatac = not test.dataset.cells["has_rna"].all()
        subject = "The accuracy of the snATAC cells' labels is unknown" if has_snatac else ""
        record["text"] = f"{subject or 'No held-out test was run'}: {held_out.rstrip('.')}."
        return record

    assert isinstance(test.holdout, Holdout)
    overall, by_type, by_confidence = measure_accuracy(held_out, evidence.names)
    record |= {
        "accuracy": overall,
        "accuracy_by_type": by_type,
        "accuracy_by_confidence": by_confidence,
        "retained_fraction": test.holdout.retained_fraction,
        "inferred_cells": int(np.sum((held_out.likelihoods > 0).sum(1) > 1)),
        "text": f"{overall['accuracy']:.0%} of {overall['cells']:,} held-out multiome cells were "
        f"labelled correctly from their ATAC alone (95% interval {overall['low']:.0%} to "
        f"{overall['high']:.0%}).",
    }
    if record["inferred_cells"] and evidence.rna is not None:
        is_tested = (evidence.codes >= 0) & test.dataset.cells["has_rna"].to_numpy()
        predicted = evidence.rna.log_probabilities[is_tested].argmax(1)
        record["rna_accuracy"] = float(np.mean(predicted == evidence.codes[is_tested]))
    return record
