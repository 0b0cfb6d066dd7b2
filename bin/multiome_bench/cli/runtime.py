"""What the user's commands and the workflow's stages share: threads, logging and exit status."""

import logging
import os
import select
import signal
import sys
from collections.abc import Callable

from multiome_bench.errors import InputError, UnsuitableDataError

THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
# By default, OpenBLAS's idle threads spin on the cores that a parallel loop needs.
DEFAULT_ENVIRONMENT = {"OPENBLAS_THREAD_TIMEOUT": "4"}


def execute_command(command: Callable[[], None], thread_count: int | None = None) -> int:
    """Call `command` and return the exit status, which is 2 after an error meant for the user.

    Libraries read `thread_count` when they load, so `command` must import NumPy itself.
    """
    for name, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if thread_count:
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count)))
    # A cell type's name must not end a run on a terminal that cannot encode it.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("multiome_bench").setLevel(logging.INFO)
    try:
        command()
        sys.stdout.flush()
    except (InputError, UnsuitableDataError) as error:
        print(f"multiome-bench: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        if not _is_stdout_closed():
            raise
        # The reader, such as `head`, has ended. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return 0


def _is_stdout_closed() -> bool:
    poller = select.poll()
    poller.register(sys.stdout, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))
