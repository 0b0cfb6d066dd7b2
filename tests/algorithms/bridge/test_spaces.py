import numpy as np
from scipy.sparse import csr_array

from multiome_bench.algorithms.bridge import spaces
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.blocks.weighted_counts import WeightedCounts


def test_genes_that_vary_together_get_more_weight_than_noise():
    rng = np.random.default_rng(0)
    rates = np.full((400, 300), 10)
    rates[:200, :15] = rates[200:, 15:30] = 16
    weighted = WeightedCounts(csr_array(rng.poisson(rates).astype(np.float32)))
    values = weighted @ np.eye(300, dtype=np.float32)
    left, singular_values, _ = np.linalg.svd(values - values.mean(0), full_matrices=False)
    components = spaces.compute_components((left * singular_values)[:, :21])
    weights = spaces.compute_gene_weights(weighted, components)
    assert weights[:30].min() > np.quantile(weights[30:], 0.99)


def test_smoothing_reduces_noise_and_keeps_a_type_with_fewer_cells_than_neighbors():
    rng = np.random.default_rng(0)
    centroids = np.eye(20, dtype=np.float32)[np.repeat([0, 1], [300, 6])]
    points = l2_normalize(centroids + 0.15 * rng.standard_normal(centroids.shape, np.float32))
    cosines = (spaces.smooth_over_neighbors(points, 15) * centroids).sum(1)
    assert cosines[:300].mean() > (points * centroids).sum(1)[:300].mean() + 0.05
    # An unweighted mean of 6 cells of the type and 9 others has a cosine of 0.55.
    assert cosines[300:].min() > 0.75
