import json
import os
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.special import expit

import multiome_bench
from benchmarks import agreement
from multiome_bench.blocks.normalize import compute_zscores, log_normalize
from multiome_bench.errors import InputError
from multiome_bench.genomics import link_correlations, links
from multiome_bench.genomics.links import (
    LinkTest,
    PairedMatrices,
    build_link_test,
    call_links,
    score_pairs,
)
from multiome_bench.numerics.factored import FactoredMatrix


@pytest.fixture
def feature_tables(tiny):
    """The tables of genes and of peaks."""
    return tiny.rna.features, tiny.atac.features


def build_measured_matrices(sample, rows=slice(None), rna_order=slice(None)):
    return PairedMatrices(
        FactoredMatrix(log_normalize(sample.rna.counts)[rows][rna_order]),
        FactoredMatrix(sample.atac.counts[rows]),
    )


def get_pairs(table):
    return set(zip(table["gene"], table["peak"], strict=True))


def test_signac_preset_reproduces_the_links_of_signac(shared):
    # `score` and `zscore` are Signac's, and are missing for pairs that it did not call.
    comparison = agreement.compare_signac_links()
    signac_links = comparison.dropna(subset="score")
    assert len(signac_links) == 175
    # The reference has four significant digits.
    np.testing.assert_allclose(signac_links["r"], signac_links["score"], rtol=6e-4)
    assert (signac_links["p"][signac_links["zscore"].abs() > 2.2] < 0.05).all()
    assert comparison["score"][comparison["z"].abs() > 2.2].notna().all()
    assert signac_links["z"].corr(signac_links["zscore"]) >= 0.9


def test_simulated_links_are_recovered(tiny, feature_tables):
    called_links = call_links([build_measured_matrices(tiny)], *feature_tables, LinkTest(), 0)
    assert len(get_pairs(called_links) & get_pairs(tiny.links)) > 0.9 * len(tiny.links)


def test_false_positive_rate_on_permuted_cells_is_five_percent(tiny, feature_tables):
    false_positive_rates = []
    for seed in range(5):
        permutation = np.random.default_rng(seed).permutation(900)
        matrices = build_measured_matrices(tiny, rna_order=permutation)
        pairs = score_pairs([matrices], *feature_tables, LinkTest(), 0)
        false_positive_rates.append((pairs["p"] < 0.05).mean())
    assert np.mean(false_positive_rates) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("logits", [False, True])
def test_blockwise_correlations_match_pearson(tiny, feature_tables, monkeypatch, logits):
    monkeypatch.setattr(link_correlations, "CELLS_PER_BLOCK", 200)
    rng = np.random.default_rng(0)
    imputed = FactoredMatrix(rng.standard_normal((4, 600)) + 1, rng.random((900, 4)) + 1, logits)
    matrices = PairedMatrices(imputed, FactoredMatrix(tiny.atac.counts))
    pairs = score_pairs([matrices], *feature_tables, LinkTest(), 0)[:50]

    product = imputed.weights @ imputed.basis
    expression = expit(product) if logits else product
    gene_values = expression[:, tiny.rna.features.index.get_indexer(pairs["gene"])]
    peak_values = tiny.atac.counts[:, tiny.atac.features.index.get_indexer(pairs["peak"])].toarray()
    expected = np.diag(np.corrcoef(gene_values.T, peak_values.T), 50)
    np.testing.assert_allclose(pairs["r"], expected, atol=2e-3 if logits else 1e-5)


def test_correlations_are_independent_of_the_scale_of_each_cell_set(tiny, feature_tables):
    def compute_correlations(*cell_sets):
        return score_pairs(cell_sets, *feature_tables, LinkTest(), 0)["r"]

    first = build_measured_matrices(tiny, slice(450))
    second = build_measured_matrices(tiny, slice(450, None))
    rescaled = second._replace(genes=FactoredMatrix(second.genes.basis * 100))
    r = compute_correlations(first, second)
    np.testing.assert_allclose(r, compute_correlations(first, rescaled), atol=1e-5)
    np.testing.assert_allclose(r, compute_correlations(build_measured_matrices(tiny)), atol=0.05)


def test_one_gene_per_peak_retains_the_smallest_p_value(tiny, feature_tables):
    cell_sets = [build_measured_matrices(tiny)]
    test = LinkTest(distance=200_000)
    all_links = call_links(cell_sets, *feature_tables, test, 0)
    unique_links = call_links(cell_sets, *feature_tables, replace(test, one_gene_per_peak=True), 0)
    assert len(unique_links) < len(all_links)
    expected = all_links.groupby("peak")["p"].min().to_dict()
    assert unique_links.set_index("peak")["p"].to_dict() == expected


def test_the_preset_lee_script_retains_one_of_signacs_links_per_peak(tiny, feature_tables):
    signac_links, script_links = (
        call_links([build_measured_matrices(tiny)], *feature_tables, test, 0)
        for test in (build_link_test(name, distance=200_000) for name in ("signac", "lee_script"))
    )
    assert len(script_links) < len(signac_links)
    assert sorted(script_links["peak"]) == sorted(set(signac_links["peak"]))


def test_too_few_cells_produce_no_links(tiny, feature_tables):
    matrices = build_measured_matrices(tiny, slice(5))
    assert call_links([matrices], *feature_tables, LinkTest(distance=200_000), 0).empty


def test_lazy_row_selection_produces_the_same_links_as_a_copy(tiny):
    rna, atac = tiny.rna.counts, tiny.atac.counts
    genes, peaks = tiny.rna.features, tiny.atac.features.assign(gc=np.nan)
    rows = np.arange(0, len(tiny.rna), 2)
    lazy = PairedMatrices.from_counts(rna, atac, rows)
    copied = PairedMatrices.from_counts(rna[rows], atac[rows])
    lazy_links = call_links([lazy], genes, peaks, LinkTest(), 0)
    assert len(lazy_links) > 50
    assert lazy_links.equals(call_links([copied], genes, peaks, LinkTest(), 0))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "paper",
            '{"distance": 50000, "n_backgrounds": 100, "p_value": 0.05, "two_sided": false, '
            '"min_correlation": 0, "min_candidates": 1, "signac_matching": false, '
            '"one_gene_per_peak": false}',
        ),
        (
            "signac",
            '{"distance": 50000, "n_backgrounds": 200, "p_value": 0.05, "two_sided": true, '
            '"min_correlation": 0.05, "min_candidates": 2, "signac_matching": true, '
            '"one_gene_per_peak": false}',
        ),
    ],
    ids=["paper", "signac"],
)
@pytest.mark.parametrize("changes", [{}, {"distance": 50_000}])
def test_presets_serialize_to_the_stored_json(name, expected, changes):
    assert json.dumps(asdict(build_link_test(name, **changes))) == expected


@pytest.mark.parametrize(
    ("field_name", "value", "expected"),
    [
        ("distance", 1, 1),
        ("distance", 2**31 - 1, 2**31 - 1),
        ("distance", 5e5, 500_000),
        ("distance", np.int64(1000), 1000),
        ("n_backgrounds", 2, 2),
        ("p_value", 1, 1.0),
        ("min_correlation", np.float32(0), 0.0),
        ("min_candidates", 1, 1),
        ("two_sided", np.False_, False),
    ],
)
def test_valid_changes_are_converted_and_applied_to_the_preset(field_name, value, expected):
    test = build_link_test("signac", **{field_name: value})
    assert test == replace(links.LINK_TESTS["signac"], **{field_name: expected})
    assert type(getattr(test, field_name)) is type(expected)


@pytest.mark.parametrize(
    ("field_name", "value", "requirement"),
    [
        ("distance", -5, "greater than or equal to 1"),
        ("distance", 0, "greater than or equal to 1"),
        ("distance", 2**31, "less than or equal to 2147483647"),
        ("distance", 1.5, "a valid integer"),
        ("distance", "abc", "a valid integer"),
        ("distance", None, "a valid integer"),
        ("distance", np.nan, "a finite number"),
        ("n_backgrounds", 1, "greater than or equal to 2"),
        ("p_value", 0, "greater than 0"),
        ("p_value", 1.5, "less than or equal to 1"),
        ("p_value", np.nan, "less than or equal to 1"),
        ("min_correlation", -0.1, "greater than or equal to 0"),
        ("min_correlation", 1, "less than 1"),
        ("min_correlation", np.nan, "less than 1"),
        ("min_candidates", 0, "greater than or equal to 1"),
        ("two_sided", 2, "a valid boolean"),
    ],
)
def test_invalid_change_reports_the_field_value_and_bound(field_name, value, requirement):
    with pytest.raises(InputError) as error:
        build_link_test("paper", **{field_name: value})
    assert f"{field_name}={value!r} is invalid. It must be {requirement}" in str(error.value)


def test_all_invalid_changes_are_reported():
    with pytest.raises(InputError, match=r"distance=0 .* p_value=2 "):
        build_link_test("paper", distance=0, p_value=2)


def test_unknown_names_report_the_nearest_match():
    with pytest.raises(InputError, match="Did you mean 'signac'"):
        build_link_test("signak")
    with pytest.raises(InputError, match="Did you mean 'distance'"):
        build_link_test("paper", distanse=1000)


def test_python_api_rejects_a_negative_distance(tiny_files):
    with pytest.raises(InputError, match=r"distance=-5 .* greater than or equal to 1"):
        multiome_bench.links(
            tiny_files / "multiome.h5mu", genes=tiny_files / "genes.bed", distance=-5
        )


def test_maximum_distance_covers_whole_chromosomes(tiny, feature_tables):
    cell_sets = [build_measured_matrices(tiny)]
    pairs = score_pairs(cell_sets, *feature_tables, build_link_test("paper", distance=2**31 - 1), 0)
    chromosome_length = int(tiny.atac.features["end"].max()) + 10**6
    assert len(pairs) > 0
    assert pairs.equals(score_pairs(cell_sets, *feature_tables, LinkTest(chromosome_length), 0))


def test_constructing_a_link_test_does_not_import_pydantic():
    script = (
        "import sys; from multiome_bench.genomics.links import LinkTest; "
        "LinkTest(distance=1000); assert 'pydantic' not in sys.modules"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("signac_matching", [False, True])
@pytest.mark.parametrize("peak_offset", [None, 0, 1000])
def test_background_correlations_match_pearson(tiny, feature_tables, signac_matching, peak_offset):
    """With a `peak_offset`, a second set of cells has imputed peaks with about that mean."""
    expression, counts = log_normalize(tiny.rna.counts), tiny.atac.counts
    cell_sets = [PairedMatrices(FactoredMatrix(expression), FactoredMatrix(counts))]
    if peak_offset is not None:
        rng = np.random.default_rng(0)
        basis = rng.standard_normal((3, counts.shape[1]), np.float32)
        basis[0] = peak_offset
        weights = np.column_stack([np.ones(300), rng.standard_normal((300, 2))]).astype(np.float32)
        peaks = FactoredMatrix(basis, weights)
        cell_sets.append(PairedMatrices(FactoredMatrix(expression, rows=np.arange(300)), peaks))
    test = LinkTest(n_backgrounds=20, signac_matching=signac_matching)
    scores = links.compute_pair_scores(cell_sets, *feature_tables, test, 0)

    expected = 0
    for cell_set in cell_sets:
        genes, peaks = (
            compute_zscores(matrix.to_dense(slice(None)).astype(np.float64)) for matrix in cell_set
        )
        expected += genes.T @ peaks / (len(genes) - 1) * len(genes)
    expected /= sum(len(cell_set.genes) for cell_set in cell_sets)
    gene_columns = tiny.rna.features.index.get_indexer(scores.pairs["gene"])
    peak_columns = np.flatnonzero((counts > 0).sum(0) > links.DETECTION_THRESHOLD)
    for group, actual in zip(scores.groups, scores.null_correlations, strict=True):
        indices = np.ix_(gene_columns[group.pair_indices], peak_columns[group.peak_indices])
        np.testing.assert_allclose(actual, expected[indices], atol=1e-5)


def test_scores_do_not_depend_on_the_thread_count(tiny, feature_tables, monkeypatch):
    tables = []
    for thread_count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        tables.append(score_pairs([build_measured_matrices(tiny)], *feature_tables, LinkTest(), 0))
    assert tables[0].equals(tables[1])
