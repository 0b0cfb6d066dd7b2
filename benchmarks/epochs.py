"""CPU time of one epoch of Cobolt, GLUE and MultiVI, against the stock packages."""

import io
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.measure import Cost, measure_function, measure_median
from multiome_bench.contract import Inputs
from multiome_bench.execution.registry import load_method
from multiome_bench.io.artifacts.store import read_inputs
from multiome_bench.numerics.devices import require_gpu, select_device
from multiome_bench.utils.environments import enable_pandas_3_behavior, find_isolated_python

DEEP_PACKAGE = "multiome_bench.algorithms.deep"
# The method, the data set and the mode of each row.
CASES = {
    "cobolt": ("cobolt", "tenx", "multiome-guided"),
    "glue": ("glue", "tenx", "unpaired"),
    "glue_cortex": ("glue", "cortex", "unpaired"),
    "glue_guided": ("glue", "tenx", "multiome-guided"),
    "multivi": ("multivi", "tenx", "multiome-guided"),
}


class Progress(NamedTuple):
    """The clocks and the loss at the end of an epoch."""

    epoch: int
    loss: float
    cpu_seconds: float
    wall_seconds: float


class EpochTimer(io.StringIO):
    """A stream that records each reported loss, and interrupts training after `report_count`.

    Reading a loss synchronises the GPU, so the wall times include all of an epoch's kernels.
    """

    def __init__(self, report_count: int) -> None:
        super().__init__()
        self.report_count = report_count
        self.reports: list[Progress] = []

    def write(self, text: str) -> int:
        """Record the epoch and the loss in `text`, if it has them."""
        if match := re.search(r"\bepoch (\d+).* loss:? (\S+)", text, re.IGNORECASE):
            clocks = time.process_time(), time.perf_counter()
            self.reports.append(Progress(int(match[1]), float(match[2]), *clocks))
            if len(self.reports) == self.report_count:
                # Unlike an Exception, this passes through logging's handlers.
                raise SystemExit
        return len(text)

    def compute_epoch_seconds(self, clock: str) -> float:
        """Return the median duration by the field `clock`, without the first epoch."""
        return median(
            (getattr(end, clock) - getattr(start, clock)) / (end.epoch - start.epoch)
            for start, end in pairwise(self.reports)
        )


@contextmanager
def use_stock_model(method: str) -> Iterator[None]:
    """Make `method` train its package's own classes with glibc's default malloc, in a context."""
    replacements: dict[str, Any] = {"training.TRAINING_MALLOC_OPTIONS": {}}
    if method == "glue":
        scglue = import_module(f"{DEEP_PACKAGE}.glue").scglue
        replacements["glue.FastSCGLUEModel"] = scglue.models.SCGLUEModel
        replacements["glue.FastPairedSCGLUEModel"] = scglue.models.PairedSCGLUEModel
        # By default a process samples the edges, whose CPU time `process_time` would omit.
        replacements["glue.EDGE_SAMPLING_PROCESS_COUNT"] = int(select_device() == "cuda")
    elif method == "midas":
        replacements["midas_model.FastMIDAS"] = import_module("scmidas").MIDAS
    else:
        multivi = import_module(f"{DEEP_PACKAGE}.multivi")
        build_model = partial(multivi.build_model, model_class=multivi.MULTIVI)
        replacements["multivi.build_model"] = build_model
    with ExitStack() as stack:
        for name, value in replacements.items():
            stack.enter_context(patch(f"{DEEP_PACKAGE}.{name}", value))
        yield


def train_method(method: str, data: Inputs) -> None:
    """Train `method` at its defaults."""
    script = load_method(method)
    if script.method.layouts == ("paired",):
        data = Inputs(
            data.rna.take_cells(np.flatnonzero(data.rna_is_paired)),
            data.atac.take_cells(np.flatnonzero(data.atac_is_paired)),
        )
    if script.method.needs_labels:
        # The duration of an epoch does not depend on the labels.
        is_labelled = data.rna.cells["data_type"] == "scRNA"
        data = replace(data, labels=np.where(is_labelled, np.arange(len(data.rna)) % 10, -1))
    script.run(data, seed=0)


def train_stock_model(method: str, data: Inputs) -> None:
    """Train the stock package's model, with the inputs and the seed of `train_method`."""
    with use_stock_model(method):
        train_method(method, data)


def train_original_cobolt(method: str, data: Inputs) -> None:
    """Train the original Cobolt, on the features that the port selects."""
    from cobolt.model import Cobolt
    from cobolt.utils import MultiomicDataset, SingleData
    from scipy.sparse import csr_matrix

    from multiome_bench.algorithms.deep.training import log_epoch
    from multiome_bench.methods.cobolt import build_modalities

    # Under NumPy 2 the original's quantile filter passes every feature.
    modalities = build_modalities(data, (0.7, 0.99))
    cells_by_name = {"GeneExpr": data.rna.cells, "ChromAccess": data.atac.cells}
    datasets = []
    for (name, cells), modality in zip(cells_by_name.items(), modalities, strict=True):
        features = np.arange(modality.counts.shape[1])
        for data_type, rows in cells.groupby("data_type", observed=True).indices.items():
            counts, barcodes = csr_matrix(modality.counts[rows]), cells.index[rows].to_numpy()
            datasets.append(SingleData(name, data_type, features, counts, barcodes))
    model = Cobolt(dataset=MultiomicDataset.from_singledata(*datasets), lr=0.001, n_latent=16)
    for epoch in range(1, 101):
        model.train(num_epochs=1)
        log_epoch(method, epoch, 100, model.history["loss"][-1])


def get_peer_trainer(method: str) -> Callable[[str, Inputs], None] | None:
    """Return the trainer of the stock package, or None if there is none to compare with."""
    if method == "cobolt":
        return train_original_cobolt if find_spec("cobolt") else None
    return train_stock_model if method in {"glue", "midas", "multivi"} else None


def time_epochs(method: str, side: str, device: str, report_count: str, directory: str) -> None:
    """Train `side` ("ours" or "peer") on `device`, and print the measurements of an epoch."""
    if device == "cuda":
        require_gpu()
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import torch

    enable_pandas_3_behavior()
    with_activity = load_method(method).method.reads_activity
    data = read_inputs(Path(directory), with_activity=with_activity, n_clusters=None)
    train = get_peer_trainer(method) if side == "peer" else train_method
    assert train is not None
    timer = EpochTimer(int(report_count))
    logger = logging.getLogger("multiome_bench")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler(timer))
    # scmomat reports its loss on standard output.
    with redirect_stdout(timer), suppress(SystemExit):
        train(method, data)
    for clock in ("cpu_seconds", "wall_seconds"):
        print(clock, timer.compute_epoch_seconds(clock))
    print("loss", timer.reports[-1].loss)
    print("gpu_mb", torch.cuda.max_memory_reserved() / 2**20)


def measure_epoch(method: str, side: str, device: str, report_count: int, directory: Path) -> Cost:
    """Return the median of the runs of `time_epochs`, each in a new process."""
    python = find_isolated_python(method) or sys.executable
    arguments = method, side, device, report_count, directory
    return measure_median(
        partial(measure_function, "epochs", "time_epochs", *arguments, python=python)
    )


def parse_measurement(cost: Cost, name: str) -> float:
    """Return the value that `time_epochs` printed after `name`."""
    return float(re.findall(rf"^{name} (\S+)", cost.output, re.MULTILINE)[0])


def main(names: list[str]) -> None:
    """Measure the second epoch of the cases in `names`; by default, of all that have data."""
    from benchmarks.inputs import list_datasets, prepare_draw

    print("| Model | CPU s an epoch | Peer's | Times faster | Peak MB | Peer's | Loss | Peer's |")
    for name in names or [name for name, case in CASES.items() if case[1] in list_datasets()]:
        method, dataset, mode = CASES[name]
        directory = prepare_draw(dataset, mode).directory
        cost = measure_epoch(method, "ours", "cpu", 2, directory)
        if get_peer_trainer(method) is None:
            print(f"| {name} | {cost.cpu_seconds:.2f} | not installed | | {cost.peak_mb:,.0f} |")
            continue
        peer_cost = measure_epoch(method, "peer", "cpu", 2, directory)
        print(
            f"| {name} | {cost.cpu_seconds:.2f} | {peer_cost.cpu_seconds:.2f} "
            f"| {peer_cost.cpu_seconds / cost.cpu_seconds:.1f} "
            f"| {cost.peak_mb:,.0f} | {peer_cost.peak_mb:,.0f} "
            f"| {parse_measurement(cost, 'loss'):g} | {parse_measurement(peer_cost, 'loss'):g} |",
            flush=True,
        )
