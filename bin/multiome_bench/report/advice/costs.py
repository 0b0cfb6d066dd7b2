"""Converting multiome cells and depths to reads and to money."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import brentq, nnls
from scipy.special import gammaln, xlogy

from multiome_bench.errors import InputError
from multiome_bench.io.readers.cellranger_metrics import check_reads
from multiome_bench.parameters import DEFAULT_PRICE_READS
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.utils.typing import Array

if TYPE_CHECKING:
    from multiome_bench.datasets.summary import DatasetSummary

# Beyond this multiple of the pilot's reads, a histogram of duplicates does not determine the yield.
MAX_READ_FRACTION = 4
# Below this, the curve differs from the identity by less than its rounding error.
MIN_SATURATION = 1e-8
# The mean reads per molecule of the components of the Poisson mixture that extends a histogram.
MIXTURE_RATES = np.geomspace(0.01, 200, 100)
CURVE_POINT_COUNT = 1000


@dataclass(frozen=True)
class Library:
    """The RNA or the ATAC library of a pilot.

    Its saturation curve follows `duplicate_histogram` if there is one. Otherwise all molecules are
    taken to be amplified equally, and without a saturation the curve is the identity.

    Attributes
    ----------
    molecules, reads
        The means per multiome cell, or None if unknown.
    saturation
        The fraction of the usable reads that are duplicates, or None if unknown.
    duplicate_histogram
        The number of molecules that were read once, twice, and so on. Empty if unknown.
    molecule_unit
        What `molecules` counts: "UMIs", "fragments" or "peak counts".
    """

    molecules: float | None = None
    reads: float | None = None
    saturation: float | None = None
    duplicate_histogram: tuple[int, ...] = ()
    molecule_unit: str = "molecules"

    def compute_molecule_fraction(self, read_fraction: Array) -> Array:
        """Return the multiples of the pilot's molecules that multiples of its reads yield.

        With a histogram, reads beyond `MAX_READ_FRACTION` are not credited with any molecules.
        """
        if self.duplicate_histogram:
            return np.interp(read_fraction, *self._measured_curve)
        if not (rate := self._reads_per_molecule):
            return read_fraction
        return np.expm1(-rate * np.asarray(read_fraction)) / np.expm1(-rate)

    def compute_read_fraction(self, molecule_fraction: Array) -> Array:
        """Invert `compute_molecule_fraction`. An unattainable fraction gives infinity."""
        if self.duplicate_histogram:
            read_fractions, molecule_fractions = self._measured_curve
            return np.interp(molecule_fraction, molecule_fractions, read_fractions, right=np.inf)
        if not (rate := self._reads_per_molecule):
            return molecule_fraction
        fraction = np.asarray(molecule_fraction)
        unseen_fraction = np.maximum(1 - fraction + fraction * np.exp(-rate), 0)
        with np.errstate(divide="ignore"):
            # Near full saturation, the pilot's own unseen fraction underflows.
            return np.where(fraction == 1, 1, -np.log(unseen_fraction) / rate)[()]

    @cached_property
    def _reads_per_molecule(self) -> float:
        """The Poisson mean of the reads of a molecule, seen or not, that gives `saturation`."""
        if self.saturation is None or self.saturation < MIN_SATURATION:
            return 0
        unique_fraction = 1 - self.saturation
        return brentq(
            lambda rate: -np.expm1(-rate) / rate - unique_fraction,
            self.saturation,
            2 / unique_fraction,
        )

    @cached_property
    def _measured_curve(self) -> tuple[Array, Array]:
        """Increasing read fractions from 0 to `MAX_READ_FRACTION`, and their molecule fractions."""
        histogram = np.array(self.duplicate_histogram, float)
        lower = np.append(0, np.geomspace(1e-4, 1, CURVE_POINT_COUNT))
        upper = np.geomspace(1, MAX_READ_FRACTION, CURVE_POINT_COUNT)[1:]
        # A molecule with k reads is lost if downsampling drops all k.
        loss_probabilities = (1 - lower[:, None]) ** np.arange(1, len(histogram) + 1)
        retained = 1 - loss_probabilities @ histogram / histogram.sum()
        retained[0] = 0
        detection_probabilities = -np.expm1(-np.outer(upper - 1, MIXTURE_RATES))
        gained = detection_probabilities @ _estimate_unseen_molecules(histogram) / histogram.sum()
        return np.append(lower, upper), np.append(retained, 1 + gained)


def _estimate_unseen_molecules(histogram: Array) -> Array:
    """Return, for each of `MIXTURE_RATES`, the number of molecules that have no read.

    The reads of a molecule are a mixture of Poisson distributions. Unlike the Good-Toulmin series,
    which diverges at twice the reads, its fit always gives an increasing and concave curve.
    """
    # The added bin stands for all larger counts.
    histogram = np.append(histogram, 0)
    read_counts = np.arange(1, len(histogram) + 1)[:, None]
    log_probabilities = xlogy(read_counts, MIXTURE_RATES) - MIXTURE_RATES - gammaln(read_counts + 1)
    probabilities = np.exp(log_probabilities) / -np.expm1(-MIXTURE_RATES)
    probabilities[-1] = np.maximum(1 - probabilities[:-1].sum(0), 0)
    weights = 1 / np.sqrt(histogram + 1)
    seen_counts = nnls(probabilities * weights[:, None], histogram * weights, maxiter=10_000)[0]
    return seen_counts / np.expm1(MIXTURE_RATES)


@dataclass(frozen=True)
class CostModel:
    """The cost of a multiome experiment.

    Attributes
    ----------
    rna, atac
        The pilot's libraries.
    price_cell, price_channel, cells_per_channel
        The parameters of the same names.
    rna_cell_price, atac_cell_price
        The cost of sequencing one cell's library to the pilot's depth.
    """

    rna: Library
    atac: Library
    price_cell: float = AdviceOptions.price_cell
    price_channel: float = AdviceOptions.price_channel
    cells_per_channel: int = AdviceOptions.cells_per_channel
    rna_cell_price: float = DEFAULT_PRICE_READS / 2
    atac_cell_price: float = DEFAULT_PRICE_READS / 2

    def compute_cost(self, cells: Array, rna_depth: Array, atac_depth: Array) -> Array:
        """Return the cost of `cells` at depths that are fractions of the pilot's molecules."""
        sequencing_price = (
            self.rna.compute_read_fraction(rna_depth) * self.rna_cell_price
            + self.atac.compute_read_fraction(atac_depth) * self.atac_cell_price
        )
        channel_count = np.ceil(cells / self.cells_per_channel)
        return channel_count * self.price_channel + cells * (self.price_cell + sequencing_price)


def build_cost_model(summary: DatasetSummary, options: AdviceOptions) -> CostModel:
    """Combine what is known of a dataset's libraries with the prices.

    Raises
    ------
    InputError
        If reads are priced per million, but the reads per cell are unknown.
    """
    sequencing = summary.get("sequencing", {})
    rna = _build_library(sequencing, "rna", options.rna_reads, options.rna_saturation)
    atac = _build_library(sequencing, "atac", options.atac_reads, options.atac_saturation)
    if options.price_rna_reads is not None and options.price_atac_reads is not None:
        rna_price = options.price_rna_reads * _get_reads(rna, "rna", summary) / 1e6
        atac_price = options.price_atac_reads * _get_reads(atac, "atac", summary) / 1e6
    else:
        price = DEFAULT_PRICE_READS if options.price_reads is None else options.price_reads
        rna_share = rna.reads / (rna.reads + atac.reads) if rna.reads and atac.reads else 0.5
        rna_price, atac_price = price * rna_share, price * (1 - rna_share)
    return CostModel(
        rna,
        atac,
        options.price_cell,
        options.price_channel,
        options.cells_per_channel,
        rna_price,
        atac_price,
    )


def _build_library(
    sequencing: Mapping[str, Any], name: str, reads: float | None, saturation: float | None
) -> Library:
    """Return the library `name` of `sequencing`, overridden by `reads` and `saturation`."""
    summary = sequencing.get(name, {})
    library = Library(
        summary.get("molecules"),
        summary.get("reads"),
        summary.get("saturation"),
        tuple(summary.get("duplicate_histogram", ())),
        summary.get("molecule_unit", Library.molecule_unit),
    )
    if reads is not None:
        check_reads(reads, library.molecules or 0, name)
        library = replace(library, reads=reads)
    if saturation is not None:
        library = replace(library, saturation=saturation, duplicate_histogram=())
    return library


def _get_reads(library: Library, name: str, summary: DatasetSummary) -> float:
    if library.reads is None:
        raise InputError(
            f"--price_{name}_reads is a price per million read pairs, but the {name.upper()} read "
            f"pairs per cell of {summary['dataset']!r} are unknown. Give --cellranger_metrics or "
            f"--{name}_reads, or price a cell's reads with --price_reads."
        )
    return library.reads
