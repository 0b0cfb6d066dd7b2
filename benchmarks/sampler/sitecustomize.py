"""A sampling profiler. With this directory on PYTHONPATH, each Python process logs to $SAMPLES.

It samples from a thread, because a timer's signal would interrupt or end native code.
"""

import os
import resource
import sys
import threading
import time
from types import FrameType

INTERVAL_SECONDS = 0.02
IO_MODULE_PATHS = (
    "io/files.py",
    *(
        f"io/artifacts/{name}.py"
        for name in ("h5ad", "packed_counts", "run_output", "store", "truth")
    ),
)
KERNEL_WRAPPER = "numerics/compilation.py"
LOG_DESCRIPTOR = os.open(os.environ["SAMPLES"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
STAGE = sys.orig_argv[2] if len(sys.orig_argv) > 2 else ""
TASK_DIRECTORY = os.getcwd().rpartition("/")[2]  # noqa: PTH109, pathlib would slow the start-up
RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def record_sample(frame: FrameType | None, seconds: float) -> None:
    """Attribute `seconds` of CPU time to the stack of `frame`."""
    stack = []
    while frame:
        stack.append(frame.f_code)
        frame = frame.f_back
    package_stack = [code for code in stack if "multiome_bench" in code.co_filename]
    if not package_stack or any("importlib._bootstrap" in code.co_filename for code in stack):
        category, function = "start-up", ""
    else:
        is_io = any(code.co_filename.endswith(IO_MODULE_PATHS) for code in package_stack)
        category = "files" if is_io else "work"
        # A kernel has no frame, so its time goes to the function that called it.
        callers = (code for code in package_stack if not code.co_filename.endswith(KERNEL_WRAPPER))
        innermost = next(callers)
        function = f"{innermost.co_filename.rpartition('/')[2]}:{innermost.co_qualname}"
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // RSS_UNITS_PER_MB
    line = f"{STAGE}\t{TASK_DIRECTORY}\t{category}\t{function}\t{seconds:.4f}\t{peak_mb}\n"
    os.write(LOG_DESCRIPTOR, line.encode())


def sample_thread(thread_id: int) -> None:
    """Log the CPU time since the previous sample, because code that holds the GIL delays one."""
    previous_time = 0.0
    while True:
        time.sleep(INTERVAL_SECONDS)
        frame, current_time = sys._current_frames().get(thread_id), time.process_time()
        if current_time - previous_time >= INTERVAL_SECONDS / 2:
            record_sample(frame, current_time - previous_time)
            previous_time = current_time
        # A frame keeps its function's arrays alive.
        del frame


def start_sampling() -> None:
    """Sample the calling thread. A forked child has no other, and its CPU time restarts at 0."""
    threading.Thread(target=sample_thread, args=(threading.get_ident(),), daemon=True).start()


# With a longer interval, samples would favour the calls that release the GIL.
sys.setswitchinterval(0.0005)
start_sampling()
os.register_at_fork(after_in_child=start_sampling)
