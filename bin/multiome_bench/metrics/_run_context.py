"""On-demand access to the counts and imputations of one run, for the metrics that need them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from multiome_bench.assay import DATA_TYPE_WITHOUT, Assay
from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.contract import Modality
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.genomics.links import LinkTest, PairedMatrices, call_links
from multiome_bench.io.artifacts import store
from multiome_bench.io.artifacts.links import read_links, write_links
from multiome_bench.io.files import write_json
from multiome_bench.io.tables import write_table
from multiome_bench.metrics._imputation import ScoredFeatures, select_scored_features
from multiome_bench.numerics.factored import FactoredMatrix, RowReader
from multiome_bench.utils.typing import Array, Sparse

# The prepared dataset, as the workflow stages it in the task's working directory.
DATASET_DIRECTORY = Path("source")


@cache
def _read_feature_tables(dataset_directory: Path) -> dict[str, pd.DataFrame]:
    """Read the gene and peak tables once for all the runs that a task scores."""
    return {
        modality: store.read_features(dataset_directory, modality) for modality in ("rna", "atac")
    }


@cache
def _read_true_pairs(path: Path, _modification_time: int) -> frozenset[tuple[str, str]]:
    """Read the true links once for all the runs that a task scores."""
    return _collect_pairs(read_links(path))


def _collect_pairs(links: pd.DataFrame) -> frozenset[tuple[str, str]]:
    return frozenset(zip(links["gene"].tolist(), links["peak"].tolist(), strict=True))


@dataclass(frozen=True)
class RunContext:
    """The argument of `compute` in a metric script with `per="run"`.

    The prepared dataset, the run's imputations and the true links are read from the working
    directory, and outputs are written there.

    Attributes
    ----------
    run_id
        Prefix of the names of the run's files.
    inputs_directory
        Directory with the counts that the method received.
    truth
        The truth table, with one row for each row of the result.
    clusters
        Shape (n_cells,), in the order of `truth`.
    should_publish
        Whether to write tables of links and markers.
    link_test
        Parameters of link calling.
    seed
        Seed of link calling.
    """

    run_id: str
    inputs_directory: Path
    truth: pd.DataFrame
    clusters: Array
    should_publish: bool
    link_test: LinkTest
    seed: int

    @property
    def features(self) -> dict[str, pd.DataFrame]:
        """The dataset's feature table of each modality."""
        return _read_feature_tables(DATASET_DIRECTORY.resolve())

    def read_input_counts(self, modality: Modality) -> Assay:
        """Read the counts that the method received."""
        return store.read_assay(self.inputs_directory, modality, features=self.features[modality])

    def open_input(
        self, modality: Modality, cells: pd.Index | None = None, *, normalize: bool = False
    ) -> FactoredMatrix:
        """Return the counts that the method received, which are read in blocks when needed.

        Parameters
        ----------
        modality
            The assay.
        cells
            The ids of the cells; by default all.
        normalize
            Whether to log-normalise the counts.
        """
        directory = self.inputs_directory
        cell_ids = store.read_cells(directory, modality).index

        def read_rows(rows: Array) -> Sparse:
            counts = store.read_counts(directory, modality, rows)
            return log_normalize(counts) if normalize else counts

        reader = RowReader((len(cell_ids), len(self.features[modality])), read_rows)
        return FactoredMatrix(reader, rows=None if cells is None else cell_ids.get_indexer(cells))

    def read_withheld_counts(self, modality: Modality) -> Assay:
        """Read the counts of `modality` that were withheld from the method."""
        return store.read_withheld(DATASET_DIRECTORY, self.truth, modality, self.features[modality])

    def has_imputation(self, modality: Modality) -> bool:
        """Return whether the method imputed `modality`."""
        return self._get_imputation_path(modality).exists()

    def read_imputation(self, modality: Modality) -> tuple[pd.Index, FactoredMatrix]:
        """Read the imputed RNA of the snATAC cells, or the imputed ATAC of the scRNA cells.

        Parameters
        ----------
        modality
            The imputed modality.

        Returns
        -------
        cells
            Ids of the imputed cells.
        values
            Shape (len(cells), n_features), on all of the dataset's features.
        """
        path = self._get_imputation_path(modality)
        imputation = store.read_imputation(path, self.features[modality].index)
        data_type = DATA_TYPE_WITHOUT[modality]
        rows = np.flatnonzero(self.truth["data_type"][imputation.cells] == data_type)
        if not len(rows):
            raise UnsuitableDataError(f"the method imputed none of the {data_type} cells")
        if imputation.basis is None:
            imputation = replace(imputation, basis=self.open_input(modality, normalize=True).basis)
        return imputation.cells[rows], imputation.values(rows, self.features[modality].index)

    def read_scored_features(self, modality: Modality) -> ScoredFeatures:
        """Read the imputed and the withheld values of the variable features of `modality`."""
        withheld = self.read_withheld_counts(modality)
        cells, imputed = self.read_imputation(modality)
        return select_scored_features(
            withheld.counts, imputed, withheld.cells.index.get_indexer(cells)
        )

    def score_links(self, matrices: list[PairedMatrices], prefix: str) -> dict[str, float]:
        """Call links, write them if `should_publish`, and compare them with the true links.

        Parameters
        ----------
        matrices
            The expression and accessibility of each set of cells. The sets are pooled.
        prefix
            Prefix of the metric ids. Its plural is part of the name of the link table.

        Returns
        -------
        The values of `<prefix>_recovery`, `<prefix>_precision` and `<prefix>_f1`.
        """
        genes, peaks = self.features["rna"], self.features["atac"]
        called_links = call_links(matrices, genes, peaks, self.link_test, self.seed)
        if self.should_publish:
            write_links(Path("links", f"{self.run_id}.{prefix}s"), called_links, genes, peaks)
        path = next(Path.cwd().glob("*.links.tsv.gz"))
        true_links = _read_true_pairs(path, path.stat().st_mtime_ns)
        if not true_links:
            raise UnsuitableDataError(
                "no link was called on the paired cells, so there are no true links to recover"
            )
        true_positive_count = len(_collect_pairs(called_links) & true_links)
        return {
            f"{prefix}_recovery": true_positive_count / len(true_links),
            f"{prefix}_precision": true_positive_count / max(len(called_links), 1),
            f"{prefix}_f1": 2 * true_positive_count / (len(true_links) + len(called_links)),
        }

    def publish_table(
        self, name: str, table: pd.DataFrame, report_data: Mapping[str, object]
    ) -> None:
        """Write a table and its data for the report, if `should_publish`.

        Parameters
        ----------
        name
            Name of the output directory, and the key of `report_data` in the run's summary.
        table
            Written to `<name>/<run_id>.<name>.tsv.gz`.
        report_data
            Values that can be serialised as JSON.
        """
        if self.should_publish:
            write_table(Path(name, f"{self.run_id}.{name}.tsv.gz"), table, float_format="%.4g")
            summary = {"id": self.run_id, name: report_data}
            write_json(Path(f"{self.run_id}.{name}.portrait.json"), summary, None)

    def _get_imputation_path(self, modality: Modality) -> Path:
        return Path(f"{self.run_id}.imputed_{modality}.h5ad")
