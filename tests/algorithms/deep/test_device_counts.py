import numpy as np
import pytest
import torch
from scipy.sparse import random_array

from multiome_bench.algorithms.deep.device_counts import DeviceCounts
from multiome_bench.numerics.devices import select_device


@pytest.mark.parametrize("rows", [[], [3], [19, 3, 0, 0, 7, 3], range(20)])
@pytest.mark.parametrize("format", ["csr", "csc"])
def test_dense_rows_match_scipy(rows, format):
    # Row 3 is empty.
    counts = random_array((20, 30), density=0.2, rng=0) * (np.arange(20) != 3)[:, None]
    rows = np.array(rows, int)
    device_counts = DeviceCounts(counts.asformat(format), torch.device(select_device()))
    expected = counts.toarray().astype(np.float32)[rows]
    np.testing.assert_array_equal(device_counts.densify_rows(rows).cpu(), expected, strict=True)
