import numpy as np
import pytest


@pytest.fixture
def simulate_blobs():
    """A function that returns points from unit Gaussians, one on each axis, and their labels."""

    def simulate_points(n_blobs, separation, blob_size=60):
        labels = np.repeat(np.arange(n_blobs), blob_size)
        noise = np.random.default_rng(0).standard_normal((len(labels), n_blobs))
        return (separation * np.eye(n_blobs)[labels] + noise).astype(np.float32), labels

    return simulate_points
