"""The scores against scib and scib-metrics: on simulated cells, and on the originals' results."""

import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import multiome_bench
from benchmarks import reference
from multiome_bench.blocks.neighbors import find_neighbors

with warnings.catch_warnings(action="ignore"):
    import scib

RESULT_NAMES = [
    f"{name}{suffix}"
    for name in (
        *("bindsc.split", "cobolt", "figr.split", "liger.split", "seurat_v3.split"),
        *("seurat_v3.unpaired", "seurat_v4", "seurat_v4_integrate"),
    )
    for suffix in ("", ".seed2")
    if (name, suffix) != ("figr.split", ".seed2")
]


def build_adata(embedding, labels, batches, clusters=None):
    obs = pd.DataFrame({"cell_type": labels, "data_type": batches, "cluster": clusters})
    obs = obs.dropna(axis=1).astype(str).astype("category").rename(index=str)
    return AnnData(obs=obs, obsm={"X_integrated": embedding.astype(np.float32)})


def compute_scores(adata, *metrics):
    table = multiome_bench.score(adata, metrics=metrics)
    return table[table["clustering"] != "louvain"].set_index("metric")["value"].to_dict()


def simulate_cells(type_spread, batch_shift):
    """Simulate three types in two batches. Equal type sizes let JAX reuse its compiled code."""
    rng = np.random.default_rng(0)
    labels = np.repeat(range(3), 200)
    batches = np.tile(np.repeat([0, 1], [120, 80]), 3)
    embedding = rng.normal(0, type_spread, (3, 8))[labels] + rng.standard_normal((600, 8))
    embedding[:, 0] += batch_shift * batches
    return build_adata(embedding, labels, batches)


def find_exact_neighbors(embedding, n_neighbors):
    from scib_metrics.nearest_neighbors import NeighborsResults
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=n_neighbors).fit(embedding)
    distances, indices = search.kneighbors(embedding)
    return NeighborsResults(indices, distances)


def read_scored_cells(name):
    """Return the scored rows of an original's result, as a table and as AnnData."""
    table = reference.read_result(name)
    table = table[reference.get_scored_mask(table.index)]
    labels = reference.get_labels(table.index)
    data_types = table.index.get_level_values("data_type")
    return table, build_adata(reference.get_embedding(table), labels, data_types)


@pytest.fixture
def recorded_scores(shared, name):
    return pd.read_csv(shared / "reference/scores.csv", index_col="file").loc[f"{name}.csv.gz"]


@pytest.fixture
def compute_reference_kbet(monkeypatch):
    """scib-metrics' kBET, without the rounding of its first eigenvalue (see docs/metrics.md)."""
    from scib_metrics import kbet_per_label
    from scib_metrics.nearest_neighbors import NeighborsResults
    from scib_metrics.utils import _diffusion_nn

    compute_eigen = _diffusion_nn._compute_eigen

    def compute_corrected_eigen(*args, **kwargs):
        values, vectors = compute_eigen(*args, **kwargs)
        return np.where(values > 1 - 1e-6, 1, values), vectors

    def compute_kbet(adata):
        neighbors = NeighborsResults(*find_neighbors(adata.obsm["X_integrated"], 50))
        return kbet_per_label(neighbors, adata.obs["data_type"], adata.obs["cell_type"])

    monkeypatch.setattr(_diffusion_nn, "_compute_eigen", compute_corrected_eigen)
    return compute_kbet


@pytest.mark.filterwarnings("ignore:::scib")
@pytest.mark.parametrize("seed", range(6))
def test_ari_nmi_and_asw_match_scib(seed):
    rng = np.random.default_rng(seed)
    n_cells = rng.integers(100, 900)
    n_dims = rng.choice([2, 30])
    # Type 5 has one cell, type 6 has two, and type 4 occurs in a single batch.
    labels = np.concatenate([[5, 6, 6], rng.integers(5, size=n_cells - 3)])
    batches = np.where(labels == 4, 0, rng.integers(3, size=n_cells))
    clusters = np.where(rng.random(n_cells) < 0.6, labels, rng.integers(9, size=n_cells))
    means = rng.normal(0, 2, (7, n_dims))[labels] + 0.5 * batches[:, None]
    adata = build_adata(means + rng.standard_normal((n_cells, n_dims)), labels, batches, clusters)
    expected = {
        "ari": scib.me.ari(adata, "cluster", "cell_type"),
        "nmi": scib.me.nmi(adata, "cluster", "cell_type"),
        "asw_label": scib.me.silhouette(adata, "cell_type", "X_integrated"),
        "asw_batch": scib.me.silhouette_batch(
            adata, "data_type", "cell_type", "X_integrated", verbose=False
        ),
    }
    assert compute_scores(adata, *expected) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("type_spread", [0.2, 0.6])
def test_clisi_of_simulated_cells_matches_scib_metrics(type_spread):
    from scib_metrics import clisi_knn

    adata = simulate_cells(type_spread, batch_shift=0)
    neighbors = find_exact_neighbors(adata.obsm["X_integrated"], 90)
    expected = clisi_knn(neighbors, adata.obs["cell_type"].to_numpy())
    assert 0.05 < expected < 0.95, "the case must be far from both ends of the scale"
    assert compute_scores(adata, "clisi")["clisi"] == pytest.approx(expected, abs=0.002)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batch_shift", [0.8, 2])
def test_ilisi_of_simulated_cells_matches_scib_metrics(batch_shift):
    from scib_metrics import ilisi_knn

    adata = simulate_cells(1, batch_shift)
    neighbors = find_exact_neighbors(adata.obsm["X_integrated"], 90)
    expected = ilisi_knn(neighbors, adata.obs["data_type"].to_numpy())
    assert 0.05 < expected < 0.95, "the case must be far from both ends of the scale"
    assert compute_scores(adata, "ilisi")["ilisi"] == pytest.approx(expected, abs=0.002)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("isolated_types", [[], ["1"], ["0", "2"]])
def test_isolated_labels_match_scib_metrics(isolated_types):
    from scib_metrics import isolated_labels

    adata = simulate_cells(1, batch_shift=1)
    labels = adata.obs["cell_type"].to_numpy()
    adata.obs.loc[np.isin(labels, isolated_types), "data_type"] = "0"
    expected = isolated_labels(
        adata.obsm["X_integrated"], labels, adata.obs["data_type"].to_numpy()
    )
    scores = multiome_bench.score(adata, metrics=["isolated_labels"]).set_index("group")["value"]
    assert scores[""] == pytest.approx(expected, abs=1e-5)
    assert list(scores.index[1:]) == (isolated_types or ["0", "1", "2"])


@pytest.mark.filterwarnings("ignore:::scib")
def test_ari_and_nmi_of_each_data_type_match_scib():
    rng = np.random.default_rng(0)
    data_types = rng.choice(["scRNA", "snATAC", "multiome"], 600)
    # The snATAC cells lack the type 0, and most of their clusters are random.
    labels = np.maximum(rng.integers(5, size=600), data_types == "snATAC")
    is_correct = rng.random(600) < np.where(data_types == "snATAC", 0.3, 0.9)
    clusters = np.where(is_correct, labels, rng.integers(7, size=600))
    adata = build_adata(rng.standard_normal((600, 2)), labels, data_types, clusters)
    expected = {
        f"{name}_{data_type.lower()}": getattr(scib.me, name)(
            adata[data_types == data_type], "cluster", "cell_type"
        )
        for name in ("ari", "nmi")
        for data_type in np.unique(data_types)
    }
    assert compute_scores(adata, *expected) == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batch_shift", [0.8, 2])
def test_kbet_of_simulated_cells_matches_scib_metrics(
    compute_reference_kbet, batch_shift, monkeypatch
):
    # pynndescent compiles for a minute, so an exact search replaces it in the diffusion map.
    monkeypatch.setattr("scib_metrics.nearest_neighbors.pynndescent", find_exact_neighbors)
    adata = simulate_cells(1, batch_shift)
    expected = compute_reference_kbet(adata)
    assert 0.05 < expected < 0.95, "the case must be far from both ends of the scale"
    assert compute_scores(adata, "kbet")["kbet"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("name", RESULT_NAMES)
def test_scores_of_original_embeddings_match_the_recorded_values(recorded_scores, name):
    table, adata = read_scored_cells(name)
    scores = compute_scores(adata, "asw_label", "asw_batch", "clisi", "bras")
    assert scores["bras"] == pytest.approx(recorded_scores["sm_bras"], abs=1e-4)
    assert scores["asw_label"] == pytest.approx(recorded_scores["silhouette"], abs=1e-5)
    assert scores["asw_batch"] == pytest.approx(recorded_scores["silhouette_batch"], abs=1e-5)
    assert scores["clisi"] == pytest.approx(recorded_scores["sm_clisi_knn"], abs=0.002)
    if "cluster" in table:
        expected = {"ari": recorded_scores["ari_own"], "nmi": recorded_scores["nmi_own"]}
        actual = reference.score_clusters(table["cluster"], table.index)
        assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", RESULT_NAMES)
def test_kbet_of_original_embeddings_matches_the_recorded_value(recorded_scores, name, request):
    if name == "seurat_v3.split":
        reason = "a rounding error in scib-metrics affects the recorded value; see docs/metrics.md"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    _, adata = read_scored_cells(name)
    expected = recorded_scores["sm_kbet_per_label"]
    assert compute_scores(adata, "kbet")["kbet"] == pytest.approx(expected, abs=0.03)


@pytest.mark.filterwarnings("ignore")
def test_kbet_matches_scib_metrics_without_its_rounding_error(shared, compute_reference_kbet):
    _, adata = read_scored_cells("seurat_v3.split")
    expected = compute_reference_kbet(adata)
    assert compute_scores(adata, "kbet")["kbet"] == pytest.approx(expected, abs=0.005)
