"""Training of the scmomat package's matrix tri-factorisation.

Reference: Zhang et al. 2023, doi:10.1038/s41467-023-36066-2.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

import numpy as np

from multiome_bench.algorithms.deep.training import configure_training
from multiome_bench.utils.typing import Array


def fit_scmomat(
    batches: Sequence[Mapping[str, Array]], *, n_steps: int, seed: int, **options: Any
) -> list[Array]:
    """Train scMoMaT, and return the cell factors.

    Parameters
    ----------
    batches
        For each batch, the dense matrix of each modality that it has, by modality name. Shapes are
        (n_batch_cells, n_features).
    n_steps
        Number of training iterations.
    seed
        Seeds torch and the model.
    **options
        Passed to `scmomat_model`, such as `K` (the number of factors) and `lr`.

    Returns
    -------
    list of Array
        Each batch's factors, shape (n_batch_cells, K).
    """
    modalities = dict.fromkeys(modality for batch in batches for modality in batch)
    counts = {modality: [batch.get(modality) for batch in batches] for modality in modalities}
    with configure_training("scMoMaT", seed) as device:
        model = _import_model_module().scmomat_model(
            {**counts, "nbatches": len(batches)}, interval=200, seed=seed, device=device, **options
        )
        model.train_func(T=n_steps)
        return [np.asarray(factors) for factors in model.extract_cell_factors()]


def _import_model_module() -> ModuleType:
    """Import only `scmomat.model`; the package's other modules compile for 30 s on import."""
    package_spec = find_spec("scmomat")
    assert package_spec is not None
    spec = PathFinder.find_spec("scmomat.model", package_spec.submodule_search_locations)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
