"""Running NumPy code on every core. It makes many small calls, so threads would only contend for the GIL."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import starmap
from typing import Any

_MAX_PROCESS_COUNT = 16  # The main process, which feeds them, is the limit beyond that.
_TASKS_PER_PROCESS = 3  # Bounds the memory of the arguments that wait.
_IDLE_TIMEOUT_SECONDS = 30
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # By default glibc maps and faults in the memory of each large temporary array anew.
    **dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 25)),
}


def map_in_processes[Result](
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], *, parallel: bool
) -> Iterator[Result]:
    """Yield `function(*task)` in order. With `parallel`, worker processes compute while `tasks` advances."""
    if not parallel or multiprocessing.current_process().daemon:  # A pool's worker may have no children.
        yield from starmap(function, tasks)
        return
    # Unlike multiprocessing, loky does not import the caller's script again, so that needs no main guard.
    import loky

    process_count = min(loky.cpu_count(), _MAX_PROCESS_COUNT)
    executor = loky.get_reusable_executor(
        process_count, timeout=_IDLE_TIMEOUT_SECONDS, initializer=_initialize_worker, env=_WORKER_ENVIRONMENT
    )
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(function, *task))
            if len(pending) >= _TASKS_PER_PROCESS * process_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process reports an interrupt, in one line.
