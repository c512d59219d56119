"""Sharing work among the cores. NumPy and the compiled solver release the interpreter's lock.

The process is left as it was found. BLAS has one thread count for the whole process, so only this
module changes it, for one caller at a time, and a forked child gets the old count back. Nothing
uses OpenMP, whose pool of threads hangs a forked child.
"""

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_in_use = threading.Lock()
_active_limiters: list[Any] = []  # threadpoolctl's limiter, while BLAS is limited
_setting_up = threading.RLock()


@contextlib.contextmanager
def threaded_map() -> Iterator[Map]:
    """A `map` over the cores, with BLAS on one thread; a plain one if they are taken."""
    lock = _in_use
    if not lock.acquire(blocking=False):
        yield map
        return
    try:
        with _limit_blas(), _open_thread_pool() as parallel_map:
            yield parallel_map
    finally:
        lock.release()


@contextlib.contextmanager
def _open_thread_pool() -> Iterator[Map]:
    """Once the main thread has ended, executors refuse work, so the calling thread does it."""
    try:
        pool = futures.ThreadPoolExecutor(os.process_cpu_count())
    except RuntimeError:  # its module cannot be imported after the main thread has ended
        pool = None
    if pool is None:
        yield map
        return
    try:
        yield functools.partial(_map_on_pool, pool)
    finally:
        pool.shutdown(cancel_futures=True)


def _map_on_pool(
    pool: futures.Executor, function: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    result_getters: collections.deque[Callable[[], Any]] = collections.deque()
    for item in items:
        try:
            result_getters.append(pool.submit(function, item).result)
        except RuntimeError:  # the main thread has ended
            result_getters.append(functools.partial(function, item))
    return (result_getters.popleft()() for _ in range(len(result_getters)))


@contextlib.contextmanager
def _limit_blas() -> Iterator[None]:
    """Limit BLAS to one thread, unless another thread's limit is in force.

    threadpoolctl lets one thread at a time own OpenBLAS's limit, and releases the ownership only
    when a limiter exits as a context manager. A limiter that changed nothing exits at once: the
    counts that it recorded are the other thread's, and may be out of date later.
    """
    libraries = _blas().lib_controllers
    original_counts = [library.num_threads for library in libraries]
    with _blas().limit(limits=1) as limiter:
        if [library.num_threads for library in libraries] != original_counts:
            _active_limiters.append(limiter)
            try:
                yield
            finally:
                _active_limiters.clear()
            return
    yield


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """For work that alternates NumPy's BLAS and SciPy's, whose idle threads starve each other."""
    return threaded_map()


def once[Result](set_up: Callable[[], Result]) -> Callable[[], Result]:
    """Cache slow work such as compiling. A fork waits for it, to inherit none of its locks."""
    cached = functools.cache(set_up)

    @functools.wraps(set_up)
    def result() -> Result:
        if cached.cache_info().currsize:
            return cached()
        with _setting_up:
            return cached()

    return result


@once
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _start_afresh() -> None:
    """A forked child has none of the threads that would have given these back."""
    global _in_use
    _in_use = threading.Lock()
    while _active_limiters:
        with _active_limiters.pop():  # exiting restores the counts and releases the ownership
            pass
    _setting_up.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_setting_up.acquire,
        after_in_parent=_setting_up.release,
        after_in_child=_start_afresh,
    )
