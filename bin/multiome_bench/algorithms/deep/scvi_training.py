"""Lightning trainer options for the models that are built on scvi-tools."""

from copy import deepcopy
from typing import Any, Literal, TypedDict

import numpy as np
from lightning import Callback
from torch import Tensor

from multiome_bench.algorithms.deep.training import log_epoch
from multiome_bench.numerics.devices import select_device


class TrainerOptions(TypedDict):
    """Keyword arguments that a model's `train` passes to Lightning's `Trainer`."""

    accelerator: Literal["cuda", "cpu"]
    devices: int
    callbacks: list[Callback]
    enable_progress_bar: bool
    logger: bool


def build_trainer_options(title: str) -> TrainerOptions:
    """Return options that train on one device, log each epoch and restore the best state.

    `title` is the method's name in the log.
    """
    return {
        "accelerator": select_device(),
        "devices": 1,
        "callbacks": [_BestStateCallback(title)],
        "enable_progress_bar": False,
        "logger": False,
    }


class _BestStateCallback(Callback):  # type: ignore[misc]
    """Restores the state with the lowest validation loss after training, as scvi-tools 0.16 did."""

    best_loss = np.inf
    best_state: dict[str, Tensor] | None = None

    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        loss = float(trainer.callback_metrics["reconstruction_loss_validation"])
        log_epoch(self.title, trainer.current_epoch + 1, trainer.max_epochs, loss)
        if loss < self.best_loss:
            self.best_loss = loss
            # Free the previous copy before allocating the next.
            self.best_state = None
            self.best_state = deepcopy(pl_module.module.state_dict())

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self.best_state is not None:
            pl_module.module.load_state_dict(self.best_state)
