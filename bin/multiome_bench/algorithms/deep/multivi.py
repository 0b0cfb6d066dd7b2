"""scvi-tools' MultiVI, with a faster computation of the same loss, and Lee et al.'s training.

Reference: doi:10.1038/s41592-023-01909-9. The optimiser settings and the restoration of the best
state follow scvi-tools 0.16.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_matrix
from scvi import REGISTRY_KEYS
from scvi.dataloaders import DataSplitter
from scvi.model import MULTIVI
from scvi.module import MULTIVAE
from torch import Tensor, nn
from torch.nn.functional import softplus

from multiome_bench.algorithms.deep.device_counts import DeviceCounts
from multiome_bench.algorithms.deep.scvi_training import build_trainer_options
from multiome_bench.algorithms.deep.training import apply_wide_layer
from multiome_bench.numerics.devices import select_device
from multiome_bench.utils.typing import Array, Sparse

# scvi-tools' guard against division by zero.
EPSILON = 1e-8


class _BernoulliLoss(torch.autograd.Function):
    """Each cell's cross-entropy between x > 0 and sigmoid(logits) · cell factor · peak factor.

    The loss is computed in place as if all peaks were closed, then corrected at the open peaks.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, cell_factors: Tensor, peak_factors: Tensor, x: Tensor
    ) -> Tensor:
        open_indices = x.nonzero(as_tuple=True)
        accessibility = logits.sigmoid()
        probability = (accessibility * peak_factors).mul_(cell_factors)
        likelihood = (1 - probability).clamp_(min=1e-12)
        grad_log_probability = probability / likelihood
        grad_log_probability[open_indices] = -1
        likelihood[open_indices] = probability[open_indices].clamp(min=1e-38)
        ctx.save_for_backward(accessibility, grad_log_probability, cell_factors, peak_factors)
        return -likelihood.log_().sum(1)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        accessibility, grad_log_probability, cell_factors, peak_factors = ctx.saved_tensors
        grad_log_probability = grad_log_probability * grad_output[:, None]
        grad_cell_factors = grad_log_probability.sum(1, keepdim=True) / cell_factors
        grad_peak_factors = grad_log_probability.sum(0) / peak_factors
        grad_logits = grad_log_probability.addcmul_(grad_log_probability, accessibility, value=-1)
        return grad_logits, grad_cell_factors, grad_peak_factors, None


class _MaskedLinear(nn.Linear):
    """A linear layer that skips all-zero rows (unmeasured cells), whose output is the bias."""

    def forward(self, input: Tensor) -> Tensor:
        is_measured = _compute_measured_mask(input)
        return self.bias.expand(len(input), -1).index_put(
            (is_measured,), apply_wide_layer(self, input[is_measured])
        )


class FastMULTIVAE(MULTIVAE):  # type: ignore[misc]
    """A `MULTIVAE` that applies its wide layers only to the cells that have the modality.

    `generative` returns the decoders' hidden activations under the base class's keys, and the
    reconstruction losses apply the output layers.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for layers in (
            self.z_encoder_expression.encoder,
            self.l_encoder_expression.px_decoder,
            self.z_encoder_accessibility.encoder,
            self.l_encoder_accessibility.px_decoder,
        ):
            layers.fc_layers[0][0].__class__ = _MaskedLinear

    def generative(
        self, z: Tensor, batch_index: Tensor, cat_covs: Tensor, libsize_expr: Tensor, **_: Any
    ) -> dict[str, Tensor]:
        """Run the decoders up to their last hidden layers.

        Returns
        -------
        dict
            The arguments of the two reconstruction losses, which document their contents.
        """
        decoder_inputs = z, batch_index, *cat_covs.split(1, dim=1)
        # The protein output is unused, but the call consumes the same random numbers as MULTIVAE.
        self.z_decoder_pro(*decoder_inputs)
        return {
            "p": self.z_decoder_accessibility.px_decoder(*decoder_inputs),
            "px_rate": libsize_expr,
            "px_r": self.px_r.exp(),
            "px_dropout": self.z_decoder_expression.px_decoder(*decoder_inputs),
        }

    def get_reconstruction_loss_accessibility(self, x: Tensor, p: Tensor, d: Tensor) -> Tensor:
        """Compute each cell's Bernoulli loss, which is 0 for cells without peak counts.

        Parameters
        ----------
        x
            Peak counts, shape (n_cells, n_peaks).
        p
            The accessibility decoder's hidden activations, shape (n_cells, n_hidden).
        d
            Each cell's depth factor, shape (n_cells, 1).
        """
        is_measured = _compute_measured_mask(x)
        logits = apply_wide_layer(self.z_decoder_accessibility.output[0], p[is_measured])
        loss = _BernoulliLoss.apply(  # type: ignore[no-untyped-call]
            logits, d[is_measured], self.region_factors.sigmoid(), x[is_measured]
        )
        return x.new_zeros(len(x)).index_put((is_measured,), loss)

    def get_reconstruction_loss_expression(
        self, x: Tensor, px_rate: Tensor, px_r: Tensor, px_dropout: Tensor
    ) -> Tensor:
        """Compute each cell's zero-inflated negative binomial loss, 0 for cells without RNA.

        The loss is computed as if all counts were 0, then corrected at the non-zero counts, so
        gamma functions are evaluated only there.

        Parameters
        ----------
        x
            RNA counts, shape (n_cells, n_genes).
        px_rate
            Log library sizes, shape (n_cells, 1).
        px_r
            Inverse dispersions θ, shape (n_genes,).
        px_dropout
            The expression decoder's hidden activations, shape (n_cells, n_hidden).
        """
        log_library_size, theta, hidden = px_rate, px_r, px_dropout
        decoder = self.z_decoder_expression
        is_measured = _compute_measured_mask(x)
        counts = x[is_measured]
        fractions = apply_wide_layer(decoder.px_scale_decoder[0], hidden[is_measured]).softmax(1)
        mean = log_library_size[is_measured].exp() * fractions
        # Log odds against dropout: of any negative binomial count, and of a count of 0.
        count_logits = -apply_wide_layer(decoder.px_dropout_decoder, hidden[is_measured])
        zero_logits = count_logits - theta * (mean / (theta + EPSILON)).log1p()
        zero_log_likelihood = (softplus(zero_logits) - softplus(count_logits)).sum(1)

        rows, columns = counts.nonzero(as_tuple=True)
        entry_counts, entry_theta = counts[rows, columns], theta[columns]
        log_coefficients = (
            (entry_counts + entry_theta).lgamma()
            - theta.lgamma()[columns]
            - (entry_counts + 1).lgamma()
        )
        count_terms = entry_counts * (entry_theta / (mean[rows, columns] + EPSILON)).log1p()
        corrections = log_coefficients - count_terms - softplus(-zero_logits[rows, columns])
        log_likelihood = zero_log_likelihood.index_add(0, rows, corrections)
        return x.new_zeros(len(x)).index_put((is_measured,), -log_likelihood)


class _DeviceDataSplitter(DataSplitter):  # type: ignore[misc]
    """A `DataSplitter` that keeps the counts on the device, and loads only the other fields."""

    def __init__(self, manager: Any, **options: Any) -> None:
        device = torch.device(select_device())
        counts = {
            key: DeviceCounts(manager.get_from_registry(key), device)
            for key in (REGISTRY_KEYS.X_KEY, REGISTRY_KEYS.ATAC_X_KEY)
        }
        other_keys = [key for key in manager.data_registry if key not in counts]
        super().__init__(manager, data_and_attributes=other_keys, **options)
        self.counts = counts

    def on_before_batch_transfer(self, batch: dict[str, Tensor], _: int) -> dict[str, Tensor]:
        rows = batch[REGISTRY_KEYS.INDICES_KEY].ravel().long().numpy()
        return batch | {key: counts.densify_rows(rows) for key, counts in self.counts.items()}


class FastMULTIVI(MULTIVI):  # type: ignore[misc]
    """A `MULTIVI` model whose module is `FastMULTIVAE`, with its counts on the device."""

    _module_cls = FastMULTIVAE
    _data_splitter_cls = _DeviceDataSplitter


def build_model(
    rna: Sparse, atac: Sparse, cells: pd.DataFrame, n_hidden: int, model_class: Any = FastMULTIVI
) -> MULTIVI:
    """Build an untrained model, with the data type as its batch and the batch as a covariate.

    Parameters
    ----------
    rna, atac
        Counts of all cells, shapes (n_cells, n_genes) and (n_cells, n_peaks). A cell's row is all
        zeros in a modality that was not measured.
    cells
        One row per cell, with the columns `data_type` and `batch`.
    n_hidden
        Width of the hidden layers.
    model_class
        `FastMULTIVI`, or scvi-tools' `MULTIVI` for comparison.
    """
    obs = cells[["data_type", "batch"]].astype(str)
    adatas = {}
    for modality, counts in (("rna", rna), ("atac", atac)):
        var = pd.DataFrame(index=range(counts.shape[1])).add_prefix(modality, axis=0)
        adatas[modality] = AnnData(csr_matrix(counts), obs[[]], var)
    mdata = MuData(adatas, obs=obs)
    model_class.setup_mudata(
        mdata,
        batch_key="data_type",
        categorical_covariate_keys=["batch"],
        modalities={"rna_layer": "rna", "atac_layer": "atac"},
    )
    return model_class(mdata, n_hidden=n_hidden)


def train_model(
    model: MULTIVI, *, max_epochs: int, learning_rate: float, batch_size: int, seed: int
) -> None:
    """Train `model` in place, and restore the state with the lowest validation loss.

    `seed` selects the 10% of cells that form the validation set. Adversarial mixing is disabled
    if all cells have the same data type.
    """
    order = np.random.default_rng(seed).permutation(model.adata.n_obs)
    validation_indices, training_indices = np.split(order, [len(order) // 10])
    model.train(
        max_epochs=max_epochs,
        lr=learning_rate,
        batch_size=batch_size,
        eps=0.01,
        # With a single data type, the adversarial loss is NaN.
        adversarial_mixing=model.adata.obs["data_type"].nunique() > 1,
        datasplitter_kwargs={"external_indexing": [training_indices, validation_indices]},
        plan_kwargs={"fused_optimizer": isinstance(model, FastMULTIVI)},
        **build_trainer_options("MultiVI"),
    )


@torch.no_grad()
def decode_expression_fractions(model: MULTIVI, latent: Array, cell_indices: Array) -> Array:
    """Decode each gene's fraction of a cell's expression.

    Parameters
    ----------
    model
        A trained model.
    latent
        The latent representation of all of the model's cells, shape (n_cells, n_latent).
    cell_indices
        The rows to decode, shape (n_selected,).

    Returns
    -------
    Array
        Shape (n_selected, n_genes). Rows sum to 1.
    """
    decoder = model.module.z_decoder_expression
    hidden = _compute_hidden_activations(model, decoder, latent, cell_indices)
    return decoder.px_scale_decoder(hidden).cpu().numpy()


@torch.no_grad()
def decode_accessibility_logits(
    model: MULTIVI, latent: Array, cell_indices: Array
) -> tuple[Array, Array]:
    """Decode the logits of peak accessibility, as the two factors of `weights @ basis`.

    Parameters
    ----------
    model, latent, cell_indices
        As in `decode_expression_fractions`.

    Returns
    -------
    weights, basis
        Shapes (n_selected, n_hidden + 1) and (n_hidden + 1, n_peaks). The last column of
        `weights` is 1, and the last row of `basis` is the bias.
    """
    decoder = model.module.z_decoder_accessibility
    hidden = _compute_hidden_activations(model, decoder, latent, cell_indices)
    output_layer = decoder.output[0]
    weights = nn.functional.pad(hidden, (0, 1), value=1)
    basis = torch.vstack([output_layer.weight.T, output_layer.bias])
    return weights.cpu().numpy(), basis.cpu().numpy()


def _compute_hidden_activations(
    model: MULTIVI, decoder: Any, latent: Array, cell_indices: Array
) -> Tensor:
    """Return the last hidden layer of `decoder`, with each cell's own data type and batch."""
    codes = [model.adata.obs[key].astype("category").cat.codes for key in ("data_type", "batch")]
    covariates = torch.tensor(np.column_stack(codes)[cell_indices]).long().to(model.device)
    z = torch.tensor(latent[cell_indices], device=model.device)
    return decoder.eval().px_decoder(z, *covariates.split(1, 1))


def _compute_measured_mask(counts: Tensor) -> Tensor:
    return counts.sum(1) > 0
