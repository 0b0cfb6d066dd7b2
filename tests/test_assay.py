import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from multiome_bench.assay import Assay


@pytest.mark.parametrize(
    ("rows", "shares_memory"), [([0, 2], True), ([2, 0], False), ([0, 1], False)]
)
def test_take_cells_shares_the_counts_if_it_only_drops_empty_cells(rows, shares_memory):
    counts = csr_array(np.array([[1, 2], [0, 0], [0, 3]], np.float32))
    assay = Assay(counts, pd.DataFrame(index=list("abc")), pd.DataFrame(index=list("xy")))
    subset = assay.take_cells(np.array(rows)).counts
    assert subset.toarray().tolist() == counts.toarray()[rows].tolist()
    assert np.shares_memory(subset.data, counts.data) == shares_memory
