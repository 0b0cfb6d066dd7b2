"""Training of the scglue package's model.

Reference: Cao and Gao 2022, doi:10.1038/s41587-022-01284-4. The guidance graph and the balancing
weights are computed without scglue, which avoids bedtools and JIT compilation.
"""

from collections.abc import Mapping
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from warnings import catch_warnings

import networkx
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from multiome_bench.algorithms.deep.glue_balancing import compute_balancing_weights
from multiome_bench.algorithms.deep.glue_model import FastPairedSCGLUEModel, FastSCGLUEModel
from multiome_bench.algorithms.deep.training import configure_training, log_epoch
from multiome_bench.utils.typing import Array, Sparse

# Importing scglue triggers deprecation warnings of its dependencies, which a user cannot act on.
with catch_warnings(action="ignore"):
    import scglue

# A worker process would make the order of edges depend on timing.
EDGE_SAMPLING_PROCESS_COUNT = 0


class Modality(NamedTuple):
    """One modality's input to GLUE.

    Attributes
    ----------
    counts
        The decoder's target, shape (n_cells, n_features).
    reduction
        The encoder's input, shape (n_cells, n_comps).
    samples
        Each cell's batch label, shape (n_cells,).
    cell_ids
        Unique names of the cells. A name that both modalities have is a paired cell.
    """

    counts: Sparse
    reduction: Array
    samples: Array
    cell_ids: pd.Index


def fit_glue(
    rna: Modality,
    atac: Modality,
    edges: Sparse,
    *,
    n_latent: int,
    max_epochs: int | None,
    seed: int,
    **options: float,
) -> tuple[Array, Array]:
    """Pre-train GLUE without alignment, compute balancing weights, and fine-tune with them.

    Parameters
    ----------
    rna, atac
        The two modalities. If they share cells, the model is scglue's `PairedSCGLUEModel`.
    edges
        Shape (n_peaks, n_genes). Each non-zero entry is an edge of the guidance graph.
    n_latent
        Number of latent dimensions.
    max_epochs
        Maximum number of epochs in each phase. With None, scglue derives it from the cell count.
    seed
        Seeds torch, the model and the clustering for the balancing weights.
    **options
        Passed to `SCGLUEModel.compile`, such as `lam_graph`, `lam_align` and `lr`.

    Returns
    -------
    tuple of Array
        The encodings of the two modalities, shapes (n_rna_cells, n_latent) and
        (n_atac_cells, n_latent).
    """
    scglue.config.GRAPH_SHUFFLE_NUM_WORKERS = EDGE_SAMPLING_PROCESS_COUNT
    # scglue's choice of a device depends on NVML, and overwrites CUDA_VISIBLE_DEVICES. So it builds
    # each model on the CPU, which it would log as the training device, and the model is then moved.
    scglue.config.CPU_ONLY = True
    scglue.models.nn.autodevice.logger.disabled = True
    has_paired_cells = rna.cell_ids.isin(atac.cell_ids).any()
    model_class = FastPairedSCGLUEModel if has_paired_cells else FastSCGLUEModel
    with configure_training("GLUE", seed) as device, TemporaryDirectory() as checkpoint_directory:
        adatas = {"rna": _build_adata(rna, "gene"), "atac": _build_adata(atac, "peak")}
        graph = _build_guidance_graph(adatas, edges)
        fit_options = {} if max_epochs is None else {"max_epochs": max_epochs}

        vertices = [*adatas["rna"].var_names, *adatas["atac"].var_names]

        def build_model(title: str) -> scglue.models.SCGLUEModel:
            def log_loss(training_state: Any, validation_state: Any) -> None:
                loss = validation_state.metrics["vae_loss"]
                log_epoch(title, training_state.epoch, training_state.max_epochs, loss)

            model = model_class(adatas, vertices, latent_dim=n_latent, random_seed=seed)
            model.net.device = device
            model.compile(**options)
            model.trainer.report_metrics = log_loss
            return model

        pretrained_model = build_model("GLUE, pre-training")
        pretrained_model.fit(
            adatas,
            graph,
            align_burnin=np.inf,
            safe_burnin=False,
            directory=f"{checkpoint_directory}/1",
            **fit_options,
        )

        latents = [pretrained_model.encode_data(name, adata) for name, adata in adatas.items()]
        balancing_weights = compute_balancing_weights(*latents, seed=seed)
        for adata, weights in zip(adatas.values(), balancing_weights, strict=True):
            adata.obs["weight"] = weights
            adata.uns[scglue.config.ANNDATA_KEY]["use_dsc_weight"] = "weight"

        model = build_model("GLUE, fine-tuning")
        model.adopt_pretrained_model(pretrained_model)
        model.random_seed += 1
        model.fit(adatas, graph, directory=f"{checkpoint_directory}/2", **fit_options)
        return model.encode_data("rna", adatas["rna"]), model.encode_data("atac", adatas["atac"])


def _build_adata(modality: Modality, name_prefix: str) -> AnnData:
    """Build an AnnData for scglue. `name_prefix` makes its features unique across modalities."""
    adata = AnnData(csr_matrix(modality.counts), obsm={"reduction": modality.reduction})
    adata.obs_names = modality.cell_ids
    adata.var_names = name_prefix + adata.var_names
    adata.obs["sample"] = pd.Categorical(modality.samples)
    scglue.models.configure_dataset(
        adata,
        "NB",
        use_highly_variable=False,
        use_rep="reduction",
        use_batch="sample",
        use_obs_names=True,
    )
    return adata


def _build_guidance_graph(adatas: Mapping[str, AnnData], edges: Sparse) -> networkx.MultiDiGraph:
    """Build the graph of `edges` in both directions, with a self-loop on every feature."""
    peaks, genes = adatas["atac"].var_names, adatas["rna"].var_names
    forward = [(peaks[peak], genes[gene]) for peak, gene in zip(*edges.nonzero(), strict=True)]
    backward = [(gene, peak) for peak, gene in forward]
    self_loops = [(feature, feature) for feature in (*genes, *peaks)]
    graph = networkx.MultiDiGraph()
    graph.add_edges_from([*forward, *backward, *self_loops], weight=1.0, sign=1)
    return graph
