"""A sparse count matrix in the memory of the training device."""

import numpy as np
import torch
from torch import Tensor

from multiome_bench.utils.typing import Array, Sparse


class DeviceCounts:
    """A CSR matrix on a device, where its minibatches are densified.

    A dense minibatch of counts is 10 to 100 times the size of its entries, so building it on the
    host and copying it would take longer than a GPU's training step.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features), without duplicate entries.
    device
        Holds 8 bytes for each entry.
    """

    def __init__(self, counts: Sparse, device: torch.device) -> None:
        counts = counts.tocsr()
        self.shape: tuple[int, int] = counts.shape
        self.device = device
        self._indptr = counts.indptr.astype(np.int64)
        self._columns = torch.as_tensor(counts.indices, dtype=torch.int32, device=device)
        self._values = torch.as_tensor(counts.data, dtype=torch.float32, device=device)

    def densify_rows(self, rows: Array) -> Tensor:
        """Return `counts[rows]` as a dense float32 tensor. `rows` are indices, and may repeat."""
        # The sizes are computed on the host, so that a GPU is not synchronised to read them.
        starts, lengths = self._indptr[rows], self._indptr[rows + 1] - self._indptr[rows]
        entry_count = int(lengths.sum())
        shifts, repeats = torch.as_tensor(
            np.stack([starts - (lengths.cumsum() - lengths), lengths]), device=self.device
        )
        entry_rows = torch.repeat_interleave(repeats, output_size=entry_count)
        entries = shifts.index_select(0, entry_rows)
        entries += torch.arange(entry_count, device=self.device)
        flat_indices = entry_rows.mul_(self.shape[1]).add_(self._columns.index_select(0, entries))
        dense = self._values.new_zeros(len(rows), self.shape[1])
        dense.view(-1).scatter_(0, flat_indices, self._values.index_select(0, entries))
        return dense
