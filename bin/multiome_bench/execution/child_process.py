"""Calling a function in a forked process, whose crash or timeout the caller survives."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

# With this exit status, Nextflow retries a task with more memory.
OUT_OF_MEMORY_STATUS = 128 + signal.SIGKILL
RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class ChildExit(NamedTuple):
    """How a child process ended, and what it used. A negative `code` is the number of a signal."""

    code: int
    is_timeout: bool
    seconds: float
    cpu_seconds: float
    peak_mb: float

    @property
    def is_out_of_memory(self) -> bool:
        """Whether something else killed it, which is most likely for lack of memory."""
        return self.code == -signal.SIGKILL and not self.is_timeout


def run_in_child(function: Callable[[], object], timeout_seconds: float | None = None) -> ChildExit:
    """Call `function` in a new process group, and end the whole group afterwards.

    The caller must not have started threads of its own, since a fork copies only the calling one.
    """
    sys.stdout.flush()
    pipe, start_time = os.pipe(), time.monotonic()
    if (pid := os.fork()) == 0:
        _call_and_exit(function, pipe)
    timer = threading.Timer(timeout_seconds, os.kill, (pid, signal.SIGKILL))  # type: ignore[arg-type]
    timer.daemon = True
    timer.start()
    _, wait_status, usage = os.wait4(pid, 0)
    seconds = time.monotonic() - start_time
    timer.cancel()
    timer.join()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    for descriptor in pipe:
        os.close(descriptor)
    code = os.waitstatus_to_exitcode(wait_status)
    is_late = timeout_seconds is not None and seconds >= timeout_seconds
    return ChildExit(
        code,
        code == -signal.SIGKILL and is_late,
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / RSS_UNITS_PER_MB,
    )


def _call_and_exit(function: Callable[[], object], pipe: tuple[int, int]) -> NoReturn:
    exit_code = 1
    try:
        os.setpgid(0, 0)
        _start_watchdog(*pipe)
        function()
        exit_code = 0
    except SystemExit as error:
        exit_code = error.code if isinstance(error.code, int) else int(error.code is not None)
    except BaseException:  # no exception may return to the parent's code
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(exit_code)


def _start_watchdog(read_descriptor: int, write_descriptor: int) -> None:
    """Start a process that kills this process group when the task's main process ends.

    Only the main process keeps `write_descriptor` open, so the pipe closes even after SIGKILL.
    """
    os.close(write_descriptor)
    # The second fork takes the watchdog out of the process tree that Nextflow traces and signals.
    if (intermediate_pid := os.fork()) == 0:
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.read(read_descriptor, 1)
            os.killpg(0, signal.SIGKILL)
        os._exit(0)
    os.waitpid(intermediate_pid, 0)
