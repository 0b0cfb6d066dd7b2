"""scglue's models, with a faster computation of the same loss.

The parameters, the random numbers and the training schedule are scglue's. Only the count
likelihood, the graph's operations and the loading of minibatches are replaced.
"""

from collections.abc import Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any
from warnings import catch_warnings

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, distributions, nn
from torch.nn import functional

from multiome_bench.algorithms.deep.device_counts import DeviceCounts
from multiome_bench.algorithms.deep.training import multiply_matrices
from multiome_bench.utils.typing import Array, Sparse

# Importing scglue triggers deprecation warnings of its dependencies, which a user cannot act on.
with catch_warnings(action="ignore"):
    from scglue.models import PairedSCGLUEModel, SCGLUEModel
    from scglue.models.data import GraphDataset
    from scglue.models.sc import GraphDecoder, NBDataDecoder
    from scglue.models.scglue import PairedSCGLUETrainer, SCGLUETrainer
    from scglue.num import EPS


class _ZeroCountLoss(torch.autograd.Function):
    """The negative binomial loss of an all-zero minibatch, and the means at selected entries.

    The means are `library_sizes` · softmax(scale · (u @ vᵀ) + bias) + EPS. `scale`, `bias` and the
    inverse dispersions `theta` have a row for each batch, and `batches` holds each cell's row.
    """

    @staticmethod
    def forward(
        ctx: Any,
        u: Tensor,
        v: Tensor,
        scale: Tensor,
        bias: Tensor,
        theta: Tensor,
        batches: Tensor,
        library_sizes: Tensor,
        entries: Tensor,
    ) -> tuple[Tensor, Tensor]:
        scores, cell_scale = multiply_matrices(u, v.T), scale.index_select(0, batches)
        fractions = bias.index_select(0, batches).addcmul_(cell_scale, scores)
        torch.softmax(fractions, 1, out=fractions)
        odds = torch.addcmul(u.new_full((), EPS), fractions, library_sizes)
        entry_means = odds.take(entries)
        buffer = theta.index_select(0, batches)
        odds /= buffer
        log_sums = torch.zeros_like(theta).index_add_(0, batches, torch.log1p(odds, out=buffer))
        ctx.save_for_backward(u, v, batches, library_sizes, entries, log_sums)
        # The backward pass overwrites these, so it can run only once.
        ctx.buffers = scores, cell_scale, fractions, odds, buffer
        return (theta * log_sums).sum(), entry_means

    @staticmethod
    def backward(ctx: Any, grad_loss: Tensor, grad_means: Tensor) -> tuple[Tensor | None, ...]:
        u, v, batches, library_sizes, entries, log_sums = ctx.saved_tensors
        scores, cell_scale, fractions, odds, buffer = ctx.buffers
        del ctx.buffers

        def sum_by_batch(values: Tensor) -> Tensor:
            return torch.zeros_like(log_sums).index_add_(0, batches, values)

        denominators = torch.add(odds, 1, out=buffer)
        grad_theta = grad_loss * (log_sums - sum_by_batch(odds.div_(denominators)))
        grad_fractions = torch.div(grad_loss * library_sizes, denominators, out=buffer)
        entry_library_sizes = library_sizes.take(entries // len(v))
        grad_fractions.view(-1).scatter_add_(0, entries, grad_means * entry_library_sizes)
        grad_logits = grad_fractions.mul_(fractions)
        grad_logits.addcmul_(fractions, grad_logits.sum(1, keepdim=True), value=-1)
        grad_scores = cell_scale.mul_(grad_logits)
        return (
            multiply_matrices(grad_scores, v),
            multiply_matrices(u.T, grad_scores).T,
            sum_by_batch(scores.mul_(grad_logits)),
            sum_by_batch(grad_logits),
            grad_theta,
            *[None] * 3,
        )


class _CountDecoder(NBDataDecoder):  # type: ignore[misc]
    """An `NBDataDecoder` whose result has only `log_prob`, which returns the mean of all entries.

    scglue's trainers use nothing else.
    """

    def forward(self, *arguments: Tensor) -> SimpleNamespace:
        return SimpleNamespace(log_prob=partial(self._compute_mean_log_likelihood, *arguments))

    def _compute_mean_log_likelihood(
        self, u: Tensor, v: Tensor, batches: Tensor, library_sizes: Tensor, x: Tensor
    ) -> Tensor:
        """Compute it as if all counts `x` were 0, and correct it at the non-zero counts."""
        entries = x.view(-1).bool().nonzero()[:, 0]
        scale, theta = functional.softplus(self.scale_lin), self.log_theta.exp()
        zero_count_loss, means = _ZeroCountLoss.apply(  # type: ignore[no-untyped-call]
            u, v, scale, self.bias, theta, batches, library_sizes, entries
        )
        feature_count = x.shape[1]
        theta_indices = batches[entries // feature_count] * feature_count + entries % feature_count
        counts, theta = x.take(entries), theta.view(-1).gather(0, theta_indices)
        log_coefficients = (counts + theta).lgamma() - theta.lgamma() - (counts + 1).lgamma()
        corrections = log_coefficients - counts * (theta / means).log1p()
        return (corrections.sum() - zero_count_loss) / x.numel()


class _SparseProduct(torch.autograd.Function):
    """`matrix @ x` for a constant CSR `matrix`, whose transpose is also given in CSR format."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
        ctx.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed @ grad_output, None, None


class _GraphConvolution(nn.Module):
    """scglue's `GraphConv` as a sparse product. The matrix is rebuilt when `edges` is replaced."""

    edges: Tensor | None = None

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor, signs: Tensor) -> Tensor:
        if edges is not self.edges:
            transposed = torch.sparse_coo_tensor(edges, weights * signs, (len(x), len(x)))
            self.edges = edges
            self.matrices = transposed.t().to_sparse_csr(), transposed.to_sparse_csr()
        return _SparseProduct.apply(x, *self.matrices)  # type: ignore[no-untyped-call]


class _EdgeDecoder(GraphDecoder):  # type: ignore[misc]
    """A `GraphDecoder` that gathers both ends of the edges at once."""

    def forward(self, v: Tensor, edges: Tensor, signs: Tensor) -> distributions.Bernoulli:
        sources, targets = v.index_select(0, edges.ravel()).chunk(2)
        return distributions.Bernoulli(logits=signs * (sources * targets).sum(1))


class _EdgeSampler(GraphDataset):  # type: ignore[misc]
    """A `GraphDataset` of unsigned edges that rejects negative samples with array operations."""

    def propose_shuffle(self, seed: int) -> tuple[Array, Array, Array]:
        """Return the shuffled positive and negative edges, their labels and their signs."""
        # scglue's generator and order of draws, so that a seed gives the same edges.
        rng = np.random.RandomState(seed)
        adjacency = csr_array((np.ones(len(self.ewt), bool), tuple(self.eidx)))
        positive_count = self.effective_enum
        positives = self.eidx[:, rng.choice(len(self.ewt), positive_count, p=self.eprob)]
        sources, targets = np.tile(positives, 1 + self.neg_samples)
        pending = np.arange(positive_count, self.size)
        while len(pending):
            targets[pending] = rng.choice(self.vnum, len(pending), p=self.vprob)
            pending = pending[adjacency[sources[pending], targets[pending]]]
        order = rng.permutation(self.size)
        labels = (order < positive_count).astype(np.float32)
        return np.stack([sources[order], targets[order]]), labels, np.ones_like(labels)


class _FastTrainer(SCGLUETrainer):  # type: ignore[misc]
    """A trainer that keeps the counts on the device, and loads only their row indices."""

    def fit(self, data: Any, graph: Any, **options: Any) -> None:
        graph.__class__ = _EdgeSampler
        matrices: list[Sparse] = data.extracted_data[0]
        self.counts = [DeviceCounts(matrix, self.net.device) for matrix in matrices]
        matrices[:] = [np.arange(matrix.shape[0]) for matrix in matrices]
        super().fit(data, graph, **options)
        del self.counts

    def format_data(self, data: list[Tensor]) -> Any:
        dense = [
            counts.densify_rows(rows.numpy())
            for counts, rows in zip(self.counts, data, strict=False)
        ]
        return super().format_data([*dense, *data[len(dense) :]])


class _FastPairedTrainer(_FastTrainer, PairedSCGLUETrainer):  # type: ignore[misc]
    pass


class FastSCGLUEModel(SCGLUEModel):  # type: ignore[misc]
    """A `SCGLUEModel` for training and `encode_data`, with negative binomial decoders.

    `vertices` must be the features of `adatas` in their order, and all edges must have sign 1.
    """

    TRAINER_TYPE = _FastTrainer

    def __init__(self, adatas: Mapping[str, Any], vertices: list[str], **options: Any) -> None:
        super().__init__(adatas, vertices, **options)
        self.net.g2v.conv = _GraphConvolution()
        self.net.v2g = _EdgeDecoder()
        start = 0
        for name, adata in adatas.items():
            self.net.u2x[name].__class__ = _CountDecoder
            # A slice selects the modality's vertices without a gather.
            delattr(self.net, f"{name}_idx")
            setattr(self.net, f"{name}_idx", slice(start, start + adata.n_vars))
            start += adata.n_vars


class FastPairedSCGLUEModel(FastSCGLUEModel, PairedSCGLUEModel):  # type: ignore[misc]
    """A `PairedSCGLUEModel` with the changes of `FastSCGLUEModel`."""

    TRAINER_TYPE = _FastPairedTrainer
