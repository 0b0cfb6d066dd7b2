"""What a method declares, what it receives and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from annotated_types import Le
from scipy.sparse import csr_array

from multiome_bench.assay import SCRNA, Assay
from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.numerics.packed import transform_rows
from multiome_bench.numerics.sparse import encode_one_hot, select_columns, select_rows, sum_columns
from multiome_bench.utils.typing import Array, Sparse

# unpaired: no cell has both modalities. mosaic: some have. paired: all have. rna: there is no ATAC.
type Layout = Literal["unpaired", "mosaic", "paired", "rna"]
type Modality = Literal["rna", "atac"]
# The annotation of a parameter that is a fraction from 0 to 1.
type Share = Annotated[float, Le(1)]


@dataclass(frozen=True)
class Method:
    """A script's `METHOD`. The method's parameters are the keyword arguments of its `run`.

    Attributes
    ----------
    title, summary, doi
        How the report names, describes and cites the method.
    layouts
        The layouts of cells that it accepts.
    port_of, agreement
        For a port, the name of the original and a sentence on their measured agreement.
    needs_activity
        Whether it requires `Inputs.activity`, and so a gene annotation.
    can_use_activity
        Whether it receives `Inputs.activity`, which has no genes if there is no annotation.
    needs_gene_positions
        Whether it requires the genes' coordinates.
    needs_genes_if_unpaired
        Whether it requires them in the unpaired layout alone. Without them, it skips that layout.
    needs_labels
        Whether it learns from the scRNA cells' labels, and so receives `Inputs.labels`. The report
        ranks such methods apart from the others.
    imputes
        The modalities for which its result has an imputation.
    embeds_in_umap
        Whether its embedding is a 2-D UMAP. That inflates silhouettes, so the report marks them.
    control
        The role of a built-in control. A "reference" is scored only on what it imputes.
    environment, imports
        The name of a file in containers/, and the modules that it adds to the core environment.
    container
        For a custom method, an image to run in. It must have multiome-bench's dependencies.
    can_use_gpu
        Whether its tasks request a GPU under the gpu profile.
    memory_mb
        The memory that a task requests, before the size of its draw is added. The built-in methods
        of the core have measured costs instead.
    accepts_packed_counts
        Whether the counts of a user's large dataset may be a `numerics.packed.PackedMatrix`.
    """

    title: str
    summary: str
    layouts: tuple[Layout, ...]
    doi: str | None = None
    port_of: str | None = None
    agreement: str = ""
    needs_activity: bool = False
    can_use_activity: bool = False
    needs_gene_positions: bool = False
    imputes: tuple[Modality, ...] = ()
    embeds_in_umap: bool = False
    control: Literal["floor", "baseline", "reference", "ceiling"] | None = None
    environment: str = "core"
    imports: tuple[str, ...] = ()
    container: str | None = None
    can_use_gpu: bool = False
    memory_mb: int = 1000
    needs_labels: bool = False
    needs_genes_if_unpaired: bool = False
    accepts_packed_counts: bool = False

    def get_layouts(self, has_genes: bool) -> tuple[Layout, ...]:
        """Return the layouts that the method accepts, with or without a gene annotation."""
        if has_genes or not self.needs_genes_if_unpaired:
            return self.layouts
        return tuple(layout for layout in self.layouts if layout != "unpaired")

    @property
    def needs_genes(self) -> bool:
        """Whether the method cannot run without a gene annotation."""
        return self.needs_activity or self.needs_gene_positions

    @property
    def reads_activity(self) -> bool:
        """Whether the method receives `Inputs.activity`."""
        return self.needs_activity or self.can_use_activity

    @property
    def reads_truth(self) -> bool:
        """Whether it is a control that receives `Inputs.truth`."""
        return self.control in ("reference", "ceiling")


@dataclass(frozen=True)
class Truth:
    """What a draw hides from methods.

    Attributes
    ----------
    labels
        The cell types, with shape (n_cells,), in the order of `Inputs.cells`.
    withheld
        For each modality, the counts of the cells from which it was removed.
    """

    labels: Array
    withheld: Mapping[Modality, Assay]


@dataclass(frozen=True)
class Inputs:
    """All that a method may read.

    Attributes
    ----------
    rna, atac
        The counts. Both cell tables have the columns `data_type` and `batch`. A cell id that is in
        both is a paired cell, and the paired cells have the same order in both.
    activity
        The gene activity of the cells of `atac`, for methods that declare `needs_activity` or
        `can_use_activity`.
    n_clusters
        The target number of clusters, if it is known.
    truth
        Only the reference and ceiling controls receive it.
    labels
        For methods that declare `needs_labels`: the type of each cell of `rna` as an integer code
        from 0, with shape (len(rna),). It is −1 for a multiome cell or an unlabelled scRNA cell.
    """

    rna: Assay
    atac: Assay
    activity: Assay | None = None
    n_clusters: int | None = None
    truth: Truth | None = None
    labels: Array | None = None

    @cached_property
    def rna_is_paired(self) -> Array:
        """A boolean mask of the paired cells, with shape (len(rna),)."""
        return self.rna.cells.index.isin(self.atac.cells.index)

    @cached_property
    def atac_is_paired(self) -> Array:
        """A boolean mask of the paired cells, with shape (len(atac),)."""
        return self.atac.cells.index.isin(self.rna.cells.index)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The rows of a result: the cells with RNA, then those with ATAC alone."""
        return pd.concat([self.rna.cells, self.atac.cells[~self.atac_is_paired]])

    @property
    def atac_only(self) -> pd.Index:
        """The ids of the cells with ATAC alone."""
        return self.atac.cells.index[~self.atac_is_paired]

    @property
    def rna_only(self) -> pd.Index:
        """The ids of the cells with RNA alone."""
        return self.rna.cells.index[~self.rna_is_paired]

    @property
    def atac_beside_rna(self) -> Sparse:
        """The peak counts in the paired layout. In the rna layout it has shape (len(rna), 0)."""
        return self.atac.counts if len(self.atac) else self.rna.counts[:, :0]

    def on_paired_atac(self, weights: Sparse | Array) -> Sparse:
        """Expand `weights` of shape (n, n_paired) to (n, len(atac)), with 0 for unpaired cells."""
        selector = encode_one_hot(np.flatnonzero(self.atac_is_paired), len(self.atac))
        return csr_array(weights) @ selector

    def split(self, assay: Assay) -> tuple[Sparse, Sparse]:
        """Return the counts of the paired and of the unpaired cells of `rna` or `atac`."""
        is_paired = self.rna_is_paired if assay is self.rna else self.atac_is_paired
        return select_rows(assay.counts, is_paired), select_rows(assay.counts, ~is_paired)

    def merge_rows(self, paired: Array, rna_only: Array, atac_only: Array) -> Array:
        """Concatenate the rows of the three groups of cells in the order of `cells`.

        The arguments have shapes (n_paired, ...), (n_rna_only, ...) and (n_atac_only, ...).
        """
        merged = np.concatenate([paired, rna_only, atac_only])
        rows = np.argsort(~self.rna_is_paired, kind="stable")
        merged[rows] = merged[: len(rows)].copy()
        return merged

    def activity_columns(self, genes: Array, among: Array | None = None) -> tuple[Array, Array]:
        """Match RNA columns to the columns of `activity`.

        Parameters
        ----------
        genes
            Column indices of `rna`, with shape (n_genes,).
        among
            The eligible columns of `activity`. The default is those with a count in any cell.

        Returns
        -------
        is_shared
            A boolean mask of the `genes` that have an eligible column, with shape (n_genes,).
        columns
            Their column indices in `activity`, with shape (is_shared.sum(),).
        """
        assert self.activity is not None, "the method must declare needs_activity"
        columns = self.activity.features.index.get_indexer(self.rna.features.index[genes])
        # The extra last element is the one that an index of −1 selects.
        is_eligible = np.zeros(len(self.activity.features) + 1, bool)
        if among is None:
            among = np.flatnonzero(sum_columns(self.activity.counts))
        is_eligible[among] = True
        is_shared = is_eligible[columns]
        if is_shared.sum() < 2:
            raise UnsuitableDataError(
                f"at least 2 of the {len(columns)} variable genes must have gene activity, but "
                f"found {is_shared.sum()}"
            )
        return is_shared, columns[is_shared]

    def activity_of(self, genes: Array) -> tuple[Array, Sparse]:
        """Return the mask of `activity_columns`, and the activity of (len(atac), mask.sum())."""
        is_shared, columns = self.activity_columns(genes)
        assert self.activity is not None
        return is_shared, select_columns(self.activity.counts, columns)


def encode_scrna_labels(cells: pd.DataFrame, rna_cell_ids: pd.Index) -> Array:
    """Return `Inputs.labels` of `rna_cell_ids`, from the columns `data_type` and `label`.

    The codes follow the order of first appearance among the scRNA cells, so that they depend
    neither on the types' names nor on any other cell's label.
    """
    cells = cells.loc[rna_cell_ids]
    is_visible = (cells["data_type"] == SCRNA) & (cells["label"] != "")
    return pd.factorize(cells["label"].where(is_visible))[0]


@dataclass(frozen=True)
class Imputation:
    """Imputed values of shape (len(cells), len(features)), as the factors of `weights @ basis`.

    Attributes
    ----------
    cells, features
        The names of the rows and of the columns.
    weights
        The left factor, with shape (len(cells), n_factors).
    basis
        The right factor, with shape (n_factors, len(features)). The default is the input's
        log-normalised counts, so that `weights` has one column for each measured cell.
    logits
        Whether the values are the sigmoid of the product.
    """

    cells: pd.Index
    features: pd.Index
    weights: Sparse | Array
    basis: Sparse | Array | None = None
    logits: bool = False

    def with_basis(self, measured: Assay) -> Imputation:
        """Return this imputation with its default basis filled in from `measured`."""
        if self.basis is not None:
            return self
        basis = transform_rows(measured.counts, lambda _, block: log_normalize(block))
        return replace(self, basis=basis)

    def values(self, rows: Array, features: pd.Index) -> FactoredMatrix:
        """Return the values of `rows`, with shape (len(rows), len(features)).

        `basis` must be set. A feature that was not imputed gives a constant column.
        """
        assert self.basis is not None
        values = FactoredMatrix(self.basis, self.weights[rows], self.logits)
        if self.features.equals(features):
            return values
        return values.take_features(self.features.get_indexer(features))


@dataclass(frozen=True)
class Result:
    """What a method returns. Rows are in the order of `Inputs.cells`.

    Attributes
    ----------
    embedding
        The cells' coordinates, with shape (n_cells, n_dimensions).
    clusters
        The method's own clusters, with shape (n_cells,).
    imputed_rna, imputed_atac
        The imputations that `Method.imputes` declares.
    graph
        A neighbour graph of shape (n_cells, n_cells). It is clustered instead of the embedding.
    details
        A few JSON values, which portraits.json stores for the first replicate.
    """

    embedding: Array
    clusters: Array | None = None
    imputed_rna: Imputation | None = None
    imputed_atac: Imputation | None = None
    graph: Sparse | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def imputed(self) -> dict[Modality, Imputation]:
        """The imputations that are present, by modality."""
        imputations: dict[Modality, Imputation | None] = {
            "rna": self.imputed_rna,
            "atac": self.imputed_atac,
        }
        return {name: value for name, value in imputations.items() if value is not None}

    def check(self, n_cells: int) -> None:
        """Raise UnsuitableDataError unless there is one finite row for each of `n_cells`."""
        shape = np.shape(self.embedding)
        if len(shape) != 2 or shape[0] != n_cells or shape[1] == 0:
            raise UnsuitableDataError(f"the embedding has shape {shape} for {n_cells} cells")
        with np.errstate(over="ignore"):
            is_invalid = ~np.isfinite(np.asarray(self.embedding, np.float32)).all(1)
        if is_invalid.any():
            raise UnsuitableDataError(
                f"the embedding is NaN or infinite for {is_invalid.sum()} of {n_cells} cells"
            )
        if self.clusters is not None and (
            np.shape(self.clusters) != (n_cells,) or pd.isna(self.clusters).any()
        ):
            raise UnsuitableDataError(f"the clusters do not cover each of {n_cells} cells once")
        if self.graph is not None and self.graph.shape != (n_cells, n_cells):
            raise UnsuitableDataError(f"the graph has shape {self.graph.shape} for {n_cells} cells")

    def check_imputations(self, data: Inputs, declared: tuple[Modality, ...]) -> None:
        """Raise UnsuitableDataError unless the `declared` imputations are present and valid."""
        if set(self.imputed) != set(declared):
            raise UnsuitableDataError(
                f"the result imputes {list(self.imputed)}, but METHOD declares imputes={declared}"
            )
        for modality, imputation in self.imputed.items():
            measured: Assay = getattr(data, modality)
            weights, basis = imputation.weights, imputation.basis
            n_cells, n_features = len(imputation.cells), len(imputation.features)
            basis_shape = (measured.counts if basis is None else basis).shape
            if weights.shape != (n_cells, basis_shape[0]) or basis_shape[1] != n_features:
                raise UnsuitableDataError(
                    f"the imputed {modality} has factors of shapes {weights.shape} and "
                    f"{basis_shape} for {n_cells} cells and {n_features} features"
                )
            if not (
                imputation.cells.isin(data.cells.index).all()
                and imputation.features.isin(measured.features.index).all()
            ):
                raise UnsuitableDataError(f"the imputed {modality} names unknown cells or features")
            factors = [weights] if basis is None else [weights, basis]
            if not all(np.isfinite(factor.sum()) for factor in factors):
                raise UnsuitableDataError(f"the imputed {modality} is NaN or infinite")
