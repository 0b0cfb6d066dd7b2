"""Agreement of the ports with the originals on the reference draw, as in docs/methods.md."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import multiome_bench
from benchmarks import reference
from benchmarks.reference import (
    compute_neighbor_overlap,
    compute_subspace_overlap,
    get_embedding,
    get_result_path,
    load_reference_draw,
    read_result,
)
from multiome_bench.algorithms.figr import pair_cells
from multiome_bench.algorithms.seurat.sctransform import fit_sctransform
from multiome_bench.algorithms.seurat.wnn import find_weighted_neighbors
from multiome_bench.benchmark.design import Mode
from multiome_bench.blocks.clustering import compute_common_clusterings
from multiome_bench.blocks.features import compute_common_peak_tfidf, compute_vst_variance
from multiome_bench.blocks.reduce import compute_pca, lsi
from multiome_bench.contract import Inputs
from multiome_bench.execution.registry import load_method
from multiome_bench.genomics.links import PairedMatrices, build_link_test, score_pairs
from multiome_bench.methods import cobolt
from multiome_bench.utils.typing import Array

# A key names the original's result: the method id, then the mode unless that is guided.
PORT_TITLES = {
    "seurat_v3.unpaired": "Seurat v3, unpaired",
    "seurat_v3.split": "Seurat v3, split",
    "seurat_v4": "Seurat v4",
    "seurat_v4_integrate": "Seurat v4 integrate",
    "liger.split": "LIGER",
    "figr.split": "FigR",
    "bindsc.split": "bindSC",
}
MODE_BY_SUFFIX: dict[str, Mode] = {
    "unpaired": "unpaired",
    "split": "multiome-split",
    "": "multiome-guided",
}
N_SEEDS = 5
# The originals' logged values, which their result files do not contain.
ORIGINAL_COBOLT_LOSSES = {"first": 4639, "last": 3332}
ORIGINAL_SCBFA_OBJECTIVE = 343_177.8
TABLE_HEADER = (
    "| Method | ARI | Original's | NMI | Original's | Type ASW | Original's "
    "| Neighbours | Second seed's |\n" + "|---" * 9 + "|"
)


class SeuratSteps(NamedTuple):
    """The outputs of Seurat's intermediate steps, with cells in the order of `cell_index`."""

    cell_index: pd.MultiIndex
    vst: pd.Series
    sct: pd.DataFrame
    pca: Array
    lsi: Array
    rna_weight: Array


class ComparedRun(NamedTuple):
    """One run of a port or an original. `imputation_r` has one correlation per gene."""

    embedding: Array
    clusters: Array | None
    cell_index: pd.MultiIndex
    imputation_r: pd.Series | None


class PairComparison(NamedTuple):
    """The port's pairs against FigR's. Distances are sums over the pairs, in CCA space."""

    pair_count: int
    total_distance: float
    original_total_distance: float
    identical_fraction: float


def run_seurat_steps() -> SeuratSteps:
    """Run vst, SCTransform, PCA, LSI and WNN on the multiome cells."""
    data, index = load_reference_draw("multiome-guided")
    rng = np.random.default_rng(0)
    genes = data.rna.features.index
    rna, atac = data.rna.counts[data.rna_is_paired], data.atac.counts[data.atac_is_paired]
    sct = fit_sctransform(rna, rng=rng)
    sct_columns = {
        "residual_variance": sct.residual_variance,
        "theta": sct.model.theta,
        "beta0": sct.model.intercept,
        "beta1": sct.model.slope,
    }
    rna_pca = compute_pca(sct.scale_residuals(rna, sct.select_variable_genes(3000)), 50, rng=rng)
    atac_lsi = lsi(compute_common_peak_tfidf(atac), 50, rng=rng)
    return SeuratSteps(
        index[index.get_level_values("data_type") == "multiome"],
        pd.Series(compute_vst_variance(rna), genes),
        pd.DataFrame(sct_columns, genes[sct.model.genes]),
        rna_pca,
        atac_lsi,
        find_weighted_neighbors(rna_pca, atac_lsi[:, 1:]).weights[:, 0],
    )


def run_port(name: str, seed: int) -> ComparedRun:
    """Run a port of `PORT_TITLES`. `seed` also shuffles the cells, as it did for the originals."""
    method, _, suffix = name.partition(".")
    data, index = load_reference_draw(MODE_BY_SUFFIX[suffix], seed)
    result = load_method(method).run(data, seed=seed)
    imputation_r = None
    if result.imputed_rna is not None:
        imputation_r = reference.correlate_imputation(result.imputed_rna, data, index)
    return ComparedRun(result.embedding, result.clusters, index, imputation_r)


def read_original_runs(name: str) -> list[ComparedRun]:
    """Read the original's result for each of its seeds."""
    runs = []
    for stem in (name, f"{name}.seed2"):
        if not get_result_path(stem).exists():
            continue
        table = read_result(stem)
        clusters = table["cluster"].to_numpy() if "cluster" in table else None
        imputation_r = None
        if get_result_path(f"{stem}.imputed_r").exists():
            imputation_r = read_result(f"{stem}.imputed_r")["r"]
        runs.append(ComparedRun(get_embedding(table), clusters, table.index, imputation_r))
    return runs


def score_runs(runs: list[ComparedRun]) -> pd.DataFrame:
    """Return one row of scores per run. Columns ending in `_own` score the method's clusters."""
    rows = []
    for run in runs:
        scores = reference.score_embedding(run.embedding, run.cell_index)
        if run.clusters is not None:
            cluster_scores = reference.score_clusters(run.clusters, run.cell_index)
            scores |= {f"{metric}_own": value for metric, value in cluster_scores.items()}
        rows.append(scores)
    return pd.DataFrame(rows)


def compute_similarity(run: ComparedRun, original: ComparedRun) -> dict[str, float]:
    """Compare the neighbours, clusters and imputation of `run` with those of `original`."""
    rows = original.cell_index.get_indexer(run.cell_index)
    similarity = {"neighbors": compute_neighbor_overlap(run.embedding, original.embedding[rows])}
    if run.clusters is not None and original.clusters is not None:
        scores = reference.compare_labelings(run.clusters, original.clusters[rows])
        similarity["cluster_ari"] = scores["ari"]
    if run.imputation_r is not None and original.imputation_r is not None:
        similarity["imputation"] = run.imputation_r.corr(original.imputation_r)
    return similarity


def compare_figr_pairs() -> PairComparison:
    """Pair the original's CCA vectors with the port, and compare with the original's pairs."""
    vectors = read_result("figr.split")
    is_rna = vectors.index.get_level_values("data_type").isin(["scRNA", "multiome_rna"])
    rna, atac = get_embedding(vectors[is_rna]), get_embedding(vectors[~is_rna])
    pairs = pair_cells(rna, atac, n_neighbors=30, search_range=0.2, rng=np.random.default_rng(0))

    recorded = pd.read_csv(get_result_path("figr.pairs"))
    barcodes = vectors.index.get_level_values("barcode")
    original_pairs = np.column_stack(
        [
            barcodes[is_rna].get_indexer(recorded["rna_barcode"]),
            barcodes[~is_rna].get_indexer(recorded["atac_barcode"]),
        ]
    )

    def sum_distances(indices: Array) -> float:
        return float(np.linalg.norm(rna[indices[:, 0]] - atac[indices[:, 1]], axis=1).sum())

    identical_pairs = set(map(tuple, pairs)) & set(map(tuple, original_pairs))
    return PairComparison(
        len(pairs),
        sum_distances(pairs),
        sum_distances(original_pairs),
        len(identical_pairs) / len(original_pairs),
    )


def compute_cobolt_losses() -> tuple[list[int], Array]:
    """Return each modality's feature count, and each epoch's loss as the original reports it."""
    from multiome_bench.algorithms.deep.cobolt import fit_cobolt

    data, _ = load_reference_draw("multiome-guided")
    # The original was run under NumPy 2, where its quantile filter passes every feature.
    rna, atac = cobolt.build_modalities(data, (0, 1))
    n_latent = 16
    fit = fit_cobolt(
        rna, atac, n_latent=n_latent, n_epochs=20, learning_rate=1e-3, batch_size=128, seed=0
    )
    # The original's KL term subtracts n_latent instead of 1 per topic, in each of three passes.
    kl_offset = 3 * n_latent * (n_latent - 1) / 2
    return [rna.counts.shape[1], atac.counts.shape[1]], np.array(fit.losses) - kl_offset


def compute_scbfa_objective() -> float:
    """Return scBFA's objective on the first 1,000 multiome cells of the draw."""
    barcodes = read_result("scbfa.paired1000").index.get_level_values("barcode")
    rows = reference.get_row_indices(barcodes)
    rna, atac = (reference.load_cortex()[name].take_cells(rows) for name in ("rna", "atac"))
    return load_method("scbfa").run(Inputs(rna, atac), seed=0).details["objective"]


def score_pbmc_clusters(seed: int = 0) -> pd.DataFrame:
    """Score the RNA-only methods on PBMC 3k under Leiden at resolution 1, as the BC paper does."""
    scores = {}
    for method in ("rna_only", "binary_pca", "bc_scanpy"):
        adata = multiome_bench.integrate(
            method, rna=reference.SHARED_DIRECTORY / "data/pbmc3k_rna", seed=seed
        )
        _, clustering = next(
            compute_common_clusterings(
                adata.obsm["X_integrated"], None, seed=seed, algorithms=["leiden"], resolutions=[1]
            )
        )
        counts = pd.crosstab(clustering.clusters, adata.obs["cell_type"].astype(str).to_numpy())
        counts = counts.drop(columns=["nan", "", "<NA>"], errors="ignore")
        majority_types = " ".join(counts.idxmax(axis=1))
        scores[method] = {
            "accuracy": (counts.max(axis=1) / counts.sum(axis=1)).mean(),
            "clusters": len(counts),
            "separates_cd8_from_nk": "CD8" in majority_types and "NK" in majority_types,
            "separates_monocytes": "CD14" in majority_types and "FCGR3A" in majority_types,
        }
    return pd.DataFrame.from_dict(scores, "index")


def compare_signac_links(seed: int = 0) -> pd.DataFrame:
    """Outer-join the pairs scored under Signac's parameters with Signac's recorded links."""
    data, _ = load_reference_draw("paired")
    matrices = PairedMatrices.from_counts(data.rna.counts, data.atac.counts)
    pairs = score_pairs(
        [matrices], data.rna.features, data.atac.features, build_link_test("signac"), seed
    )
    pairs = pairs.assign(peak=pairs["peak"].str.replace("_", "-"))
    original_links = pd.read_csv(get_result_path("signac_links"))
    return pairs.merge(original_links, how="outer", on=["gene", "peak"])


def _print_seurat_steps() -> None:
    steps = run_seurat_steps()
    vst_errors = (steps.vst / read_result("multiome.vst")["variance_standardized"] - 1).abs()
    print(f"vst: largest relative difference {vst_errors.max():.1e}")
    sct_errors = (steps.sct / read_result("multiome.sct") - 1).abs()
    print("SCTransform: relative differences", sct_errors.agg(["mean", "max"]).round(4), sep="\n")
    for embedding, name in ((steps.pca, "multiome.sct_pca"), (steps.lsi, "multiome.lsi")):
        original = get_embedding(read_result(name).loc[steps.cell_index])
        print(
            f"{name}: subspace overlap {compute_subspace_overlap(embedding[:, :30], original):.6f}"
        )
    first_seed = read_result("seurat_v4.wnn")["rna_weight"]
    second_seed = read_result("seurat_v4.seed2.wnn")["rna_weight"]
    r = pd.Series(steps.rna_weight, steps.cell_index).corr(first_seed)
    print(f"WNN weights: r {r:.3f}; second seed {first_seed.corr(second_seed):.3f}")


def _print_other_steps() -> None:
    objective = compute_scbfa_objective()
    print(f"scBFA: objective {objective:,.0f} ({objective / ORIGINAL_SCBFA_OBJECTIVE - 1:+.1%})")
    print(pd.concat(map(score_pbmc_clusters, range(N_SEEDS))).groupby(level=0).mean().to_string())
    links = compare_signac_links()
    common_count = ((links["p"] < 0.05) & links["zscore"].notna()).sum()
    print(f"Links: r of z {links['z'].corr(links['zscore']):.3f}; called by both {common_count}")
    print("FigR:", compare_figr_pairs())
    _, losses = compute_cobolt_losses()
    for epoch, loss in (("first", losses[0]), ("last", losses[-1])):
        print(f"Cobolt: {epoch} loss {loss:,.0f} ({loss / ORIGINAL_COBOLT_LOSSES[epoch] - 1:+.1%})")


def _format_range(values: pd.Series) -> str:
    """Format the minimum and the maximum, or one number if they round to the same."""
    return "–".join(dict.fromkeys([f"{values.min():.3f}", f"{values.max():.3f}"]))


def format_table_rows(
    title: str, port: pd.DataFrame, original: pd.DataFrame, dataset: str = ""
) -> list[str]:
    """Format a port's rows of a table in docs/methods.md, from one row of scores per seed."""
    prefix = f"{dataset} | " if dataset else ""

    def format_scores(*metrics: str) -> str:
        return " | ".join(
            f"{port[metric].mean():.3f} | {_format_range(original[metric])}" for metric in metrics
        )

    second_seed = (
        f"{original['neighbors'].mean():.2f}"
        if len(original) > 1
        else "not run"
        if dataset
        else "no seed"
    )
    neighbors = f"{port['neighbors'].mean():.2f} | {second_seed}"
    rows = [f"| {title} | {prefix}{format_scores('ari', 'nmi', 'asw_label')} | {neighbors} |"]
    if "ari_own" in port:
        rows.append(f"| … own clusters | {prefix}{format_scores('ari_own', 'nmi_own')} | | | | |")
    return rows


def main(names: list[str]) -> None:
    """Compare the ports in `names`; by default, all ports and their intermediate steps."""
    if not names:
        _print_seurat_steps()
        _print_other_steps()
    table_rows = [TABLE_HEADER]
    for name in names or PORT_TITLES:
        port_runs = [run_port(name, seed) for seed in range(N_SEEDS)]
        original_runs = read_original_runs(name)
        first_run, *later_runs = original_runs
        port = score_runs(port_runs).join(
            pd.DataFrame([compute_similarity(run, first_run) for run in port_runs])
        )
        # The first run is the reference of the similarities, so it has none.
        original = score_runs(original_runs).join(
            pd.DataFrame([{}, *(compute_similarity(run, first_run) for run in later_runs)])
        )
        statistics = ["mean", "min", "max"]
        summary = pd.concat({"port": port.agg(statistics), "original": original.agg(statistics)})
        print(f"\n{name}", summary.T.round(3).to_string(na_rep=""), sep="\n", flush=True)
        table_rows += format_table_rows(PORT_TITLES[name], port, original)
    print("", *table_rows, sep="\n")
