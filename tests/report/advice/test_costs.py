from dataclasses import asdict, replace

import numpy as np
import pytest

from benchmarks.saturation import READ_FRACTIONS, SATURATIONS, simulate_downsampling
from multiome_bench.errors import InputError
from multiome_bench.parameters import AdviceParameters
from multiome_bench.report.advice.costs import Library, build_cost_model
from multiome_bench.report.advice.options import AdviceOptions

HISTOGRAM = [7000, 2000, 700, 200, 100]
SUMMARY = {
    "dataset": "pilot",
    "sequencing": {
        "rna": {"molecules": 4000, "molecule_unit": "UMIs", "reads": 30_000, "saturation": 0.5},
        "atac": {
            "molecules": 5000,
            "molecule_unit": "fragments",
            "reads": 10_000,
            "saturation": 1 - 10_000 / 14_400,
            "duplicate_histogram": HISTOGRAM,
        },
    },
}
FORMAT_1_SUMMARY = {"dataset": "pilot"}


@pytest.mark.parametrize("saturation", SATURATIONS)
@pytest.mark.parametrize("spread", [0, 1])
def test_curves_follow_the_downsampling_of_reads(saturation, spread):
    pilot, expected = simulate_downsampling(saturation, spread, np.random.default_rng(1))
    errors = pilot.compute_molecule_fraction(READ_FRACTIONS) / expected - 1
    assert np.abs(errors[READ_FRACTIONS <= 2]).max() < 0.01
    assert abs(errors[-1]) < 0.05

    equal_curve = Library(saturation=pilot.saturation).compute_molecule_fraction(READ_FRACTIONS)
    errors = equal_curve / expected - 1
    if spread == 0:
        assert np.abs(errors).max() < 0.01
    else:
        # The assumption errs against depth: fewer reads seem to lose less, and more to gain less.
        assert (errors[READ_FRACTIONS < 1] > 0).all()
        assert (errors[READ_FRACTIONS > 1] < 0).all()


@pytest.mark.parametrize(("saturation", "factor"), [(0.3, 1.6), (0.5, 2.8), (0.7, 9.6)])
def test_pricing_molecules_as_reads_overstates_the_gain_of_a_quarter_more_reads(saturation, factor):
    gain = np.log(Library(saturation=saturation).compute_molecule_fraction(1.25))
    assert np.log(1.25) / gain == pytest.approx(factor, abs=0.05)


def test_the_marginal_yield_is_the_share_of_molecules_seen_once():
    library = Library(duplicate_histogram=tuple(HISTOGRAM))
    lower, pilot, upper = library.compute_molecule_fraction(np.array([0.99, 1, 1.01]))
    assert pilot == 1
    assert (pilot - lower) / 0.01 == pytest.approx(0.7, abs=0.005)
    assert (upper - pilot) / 0.01 == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize(
    "library",
    [
        *(Library(saturation=value) for value in (None, 0, 1e-12, 1e-7, 0.3, 0.7)),
        *(Library(duplicate_histogram=value) for value in (tuple(HISTOGRAM), (1000, 1), (1, 1))),
    ],
    ids=str,
)
def test_the_two_conversions_are_inverses(library):
    read_fractions = np.array([[0, 0.01, 0.25], [1, 2.5, 4]])
    molecule_fractions = library.compute_molecule_fraction(read_fractions)
    assert (np.diff(molecule_fractions.ravel()) > 0).all()
    np.testing.assert_allclose(
        library.compute_read_fraction(molecule_fractions), read_fractions, rtol=1e-6
    )
    assert library.compute_read_fraction(1.0) == 1


@pytest.mark.parametrize(
    "library",
    [
        Library(saturation=0.5),
        Library(saturation=0.9999),
        Library(duplicate_histogram=tuple(HISTOGRAM)),
    ],
    ids=str,
)
def test_unattainable_depths_cost_infinitely_many_reads(library):
    assert library.compute_read_fraction(np.array([1, 3])).tolist() == [1, np.inf]


def test_the_defaults_are_those_of_the_parameters():
    assert asdict(AdviceOptions()) == AdviceParameters().model_dump()
    model = build_cost_model(FORMAT_1_SUMMARY, AdviceOptions())
    assert model.compute_cost(1000, 0.5, 0.5) == 500


@pytest.mark.parametrize(("summary", "rna_price"), [(SUMMARY, 0.3), (FORMAT_1_SUMMARY, 0.2)])
def test_the_price_of_a_cells_reads_is_split_in_proportion_to_the_reads(summary, rna_price):
    model = build_cost_model(summary, AdviceOptions(price_cell=0.1, price_reads=0.4))
    assert model.rna_cell_price == pytest.approx(rna_price)
    assert model.compute_cost(1000, 1, 1) == pytest.approx(500)


def test_channels_and_reads_are_priced():
    options = AdviceOptions(
        price_channel=2000, cells_per_channel=5000, price_rna_reads=2, price_atac_reads=3
    )
    model = build_cost_model(SUMMARY, options)
    costs = model.compute_cost(np.array([5000, 5001]), 1, 1)
    np.testing.assert_allclose(costs, [2000 + 5000 * 0.09, 4000 + 5001 * 0.09])
    # At 50% saturation, a molecule has 1.5936 reads on average.
    rna_depth = np.expm1(-1.5936 / 2) / np.expm1(-1.5936)
    assert model.compute_cost(5000, rna_depth, 1) == pytest.approx(2000 + 5000 * 0.06, rel=1e-5)


def test_parameters_override_the_files():
    options = AdviceOptions(rna_reads=20_000, atac_saturation=0)
    model = build_cost_model(SUMMARY, options)
    assert (model.rna.reads, model.rna.saturation, model.atac.reads) == (20_000, 0.5, 10_000)
    assert model.atac.compute_read_fraction(0.5) == 0.5
    with pytest.raises(InputError, match="20 RNA read pairs per cell cannot give"):
        build_cost_model(SUMMARY, replace(options, rna_reads=20))


def test_prices_per_million_require_the_reads():
    options = AdviceOptions(price_rna_reads=2, price_atac_reads=3, rna_reads=1000)
    with pytest.raises(InputError, match="ATAC read pairs per cell of 'pilot' are unknown"):
        build_cost_model(FORMAT_1_SUMMARY, options)
    model = build_cost_model(FORMAT_1_SUMMARY, replace(options, atac_reads=2000))
    assert model.compute_cost(1000, 1, 1) == pytest.approx(8)
