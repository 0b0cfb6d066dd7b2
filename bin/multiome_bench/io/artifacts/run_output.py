"""A run's embedding and clusterings, with the truth of its draw."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd

from multiome_bench.io.artifacts.truth import read_truth
from multiome_bench.io.files import read_json
from multiome_bench.utils.typing import Array

METHOD_CLUSTERING_KEY = ("own", None)


class RunOutput(NamedTuple):
    """The output of one run. All fields have the same row order.

    Attributes
    ----------
    embedding
        Shape (n_cells, n_dimensions).
    truth
        One row per cell.
    clusterings
        Cluster codes of shape (n_cells,), keyed by clustering name and resolution.
    """

    embedding: Array
    truth: pd.DataFrame
    clusterings: dict[tuple[str, float | None], Array]

    @property
    def effective_clusters(self) -> Array:
        """The method's clusters if it returned any, or else the first common clustering."""
        return self.clusterings.get(METHOD_CLUSTERING_KEY, next(iter(self.clusterings.values())))


def read_run_output(run_stem: str, truth_stem: str) -> RunOutput:
    """Read `<run_stem>.result.h5ad`, `<run_stem>.clusters.json` and `<truth_stem>.csv`."""
    clusterings = {
        (record["clustering"], record["resolution"]): np.array(record["clusters"])
        for record in read_json(Path(f"{run_stem}.clusters.json"))["clusterings"]
    }
    with h5py.File(f"{run_stem}.result.h5ad") as file:
        embedding = file["obsm/X_integrated"][:]
        if (method_clusters := file.get("obs/cluster")) is not None:
            clusterings[METHOD_CLUSTERING_KEY] = method_clusters["codes"][:]
    return RunOutput(embedding, read_truth(Path(f"{truth_stem}.csv")), clusterings)
