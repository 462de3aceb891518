"""How Numba kernels are compiled and spread over the cores.

Kernels release the GIL and run on ordinary threads. Numba's own `prange` is avoided: depending on
the machine, its thread pool aborts the process on concurrent calls or after a fork.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS

_this_thread = threading.local()


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def threaded(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]` on all cores. Nested calls stay on their thread."""
    n_threads = min(THREADS, len(items))
    if n_threads <= 1 or getattr(_this_thread, "busy", False):
        return [function(item) for item in items]

    results: dict[int, Result] = {}
    waiting = iter(list(enumerate(items)))

    def work() -> None:
        _this_thread.busy = True
        try:
            for index, item in waiting:
                results[index] = function(item)
        except BaseException:
            list(waiting)  # leaves nothing for the other threads to start
            raise
        finally:
            _this_thread.busy = False

    others = [_pool(os.getpid()).submit(work) for _ in range(n_threads - 1)]
    try:
        work()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return [results[index] for index in range(len(items))]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS - 1, thread_name_prefix="ringfence")
