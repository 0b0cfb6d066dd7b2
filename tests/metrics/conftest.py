import numpy as np
import pytest

from multiome_bench.scoring import ScoredCells


@pytest.fixture
def build_random_cells():
    """A function of a seed that returns 400 cells of 5 overlapping types in 3 batches."""

    def build_cells(seed):
        rng = np.random.default_rng(seed)
        labels = rng.integers(5, size=400)
        batches = rng.integers(3, size=400)
        clusters = np.where(rng.random(400) < 0.6, labels, rng.integers(8, size=400))
        centroids = rng.normal(0, 0.5, (5, 6))
        embedding = centroids[labels] + 0.4 * batches[:, None] + rng.standard_normal((400, 6))
        return ScoredCells(
            embedding.astype(np.float32), labels, clusters, batches, batches.astype(str)
        )

    return build_cells


@pytest.fixture
def eight_cells():
    """Cells of the types T and B, in 3 clusters and the data types x and y."""
    return ScoredCells(
        embedding=np.empty(0),
        labels=np.array([0, 0, 0, 1, 1, 1, 1, 1]),
        clusters=np.array([0, 0, 1, 1, 1, 1, 1, 2]),
        data_types=np.array(list("xxxxxyyy")),
        type_names=["T", "B"],
        cluster_names=["0", "1", "2"],
    )
