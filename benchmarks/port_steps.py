"""Steps of StabMap and MOJITOO on their originals' intermediate results, as in docs/methods.md."""

import numpy as np
import pandas as pd

from benchmarks import ports
from benchmarks.inputs import list_datasets
from benchmarks.reference import compute_neighbor_overlap, get_embedding
from multiome_bench.algorithms.mojitoo import sum_correlated_variates
from multiome_bench.algorithms.stabmap import embed_cells, select_features
from multiome_bench.blocks.normalize import compute_log_counts
from multiome_bench.io.artifacts.store import read_inputs
from multiome_bench.methods.stabmap import MIN_GENE_MEANS, MIN_PEAK_MEANS


def read_step(method: str, dataset: str, name: str) -> pd.DataFrame:
    """Read a table that the original's script wrote."""
    return pd.read_csv(ports.get_original_directory(method, dataset) / f"{name}.csv", index_col=0)


def compare_stabmap_steps(dataset: str) -> dict[str, float]:
    """Count the selected features, and compare the embeddings of the original's features."""
    draw, _ = ports.prepare_compared_draw(dataset, "multiome-guided")
    data = read_inputs(draw.directory, with_activity=False, n_clusters=None)
    original_names = read_step("stabmap", dataset, "features")["x"]
    values, selected_count, common_count = [], 0, 0
    for assay, min_means in ((data.rna, MIN_GENE_MEANS), (data.atac, MIN_PEAK_MEANS)):
        is_original = assay.features.index.str.replace("_", "-").isin(original_names)
        columns, _ = select_features(assay.counts, 1000, min_means, "features")
        selected_count += len(columns)
        common_count += int(is_original[columns].sum())
        values.append(compute_log_counts(assay.counts)[:, is_original])
    genes, peaks = values
    blocks = embed_cells(data, genes, peaks, 50, penalty=0, rng=np.random.default_rng(0))
    expected = get_embedding(read_step("stabmap", dataset, "embedding").loc[data.cells.index])
    return {
        "features": selected_count,
        "original_features": len(original_names),
        "common_features": common_count,
        "neighbors": compute_neighbor_overlap(data.merge_rows(*blocks), expected),
    }


def compare_mojitoo_steps(dataset: str) -> dict[str, float]:
    """Compare the embeddings of the original's PCA and LSI, up to each component's sign."""
    pca, lsi, expected = (
        get_embedding(read_step("mojitoo", dataset, name)) for name in ("pca", "lsi", "embedding")
    )
    actual = sum_correlated_variates(pca, lsi[:, 1:], max_fdr=0.05)
    comparison = {"components": actual.shape[1], "original_components": expected.shape[1]}
    if actual.shape != expected.shape:
        return comparison | {"max_difference": np.inf}
    errors = actual * np.sign((actual * expected).sum(0)) - expected
    return comparison | {"max_difference": float(np.abs(errors).max())}


def main(names: list[str]) -> None:
    """Compare the steps on the data sets in `names`; by default, on all."""
    for dataset in names or list_datasets():
        for method, compare_steps in (
            ("stabmap", compare_stabmap_steps),
            ("mojitoo", compare_mojitoo_steps),
        ):
            if ports.run_original(method, dataset, seed=1) is not None:
                print(method, dataset, compare_steps(dataset), flush=True)
