"""scmidas's model, with minibatches that are assembled on the training device."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from scmidas import MIDAS
from scmidas.data import MultiBatchSampler
from scmidas.nn import transform_registry
from torch.utils.data import ConcatDataset, DataLoader

from multiome_bench.algorithms.deep.device_counts import DeviceCounts


class _Minibatch(dict[str, Any]):
    """A dict with a constant `repr`, since scmidas formats each minibatch for its debug log."""

    def __repr__(self) -> str:
        return "minibatch"


class FastMIDAS(MIDAS):  # type: ignore[misc]
    """A `MIDAS` model without feature masks, which trains on the same minibatches as its base."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # By default, prediction would start 20 loader processes for each batch.
        self.num_workers = 0

    def train_dataloader(self) -> DataLoader[Any]:
        """Return a loader that densifies whole minibatches, where scmidas collates single cells."""
        cells: ConcatDataset[Any] = ConcatDataset(self.datalist)
        starts = np.array([0, *cells.cumulative_sizes])
        counts_by_batch = [
            {name: DeviceCounts(csr_array(x.data), self.device) for name, x in batch.data.items()}
            for batch in self.datalist
        ]

        def load_minibatch(cell_indices: list[int]) -> _Minibatch:
            # The sampler takes all cells of a minibatch from one batch.
            batch_index = starts.searchsorted(cell_indices[0], "right") - 1
            batch, rows = self.datalist[batch_index], cell_indices - starts[batch_index]
            x = {
                name: counts.densify_rows(rows)
                for name, counts in counts_by_batch[batch_index].items()
            }
            for name in x.keys() & batch.transform.keys():
                x[name] = transform_registry.get(batch.transform[name])(x[name])
            batch_codes = {
                name: torch.full((len(rows), 1), batch.mod_id_dict[name], device=self.device)
                for name in (*x, "joint")
            }
            return _Minibatch(x=x, s=batch_codes, e={})

        sampler = MultiBatchSampler(cells, batch_size=self.batch_size, n_max=self.n_max)
        indices: Any = range(len(cells))
        return DataLoader(indices, self.batch_size, sampler=sampler, collate_fn=load_minibatch)
