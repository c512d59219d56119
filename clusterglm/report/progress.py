"""A progress bar for long runs that someone is watching; logs and quick runs stay clean."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager

PATIENCE_SECONDS = 2.0


def progress[Item](
    iterable: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Yield the items, with a bar once two seconds have passed on a terminal or in a notebook.

    Examples
    --------
    >>> list(progress(range(3), "Folds"))
    [0, 1, 2]
    """
    if total is None and isinstance(iterable, Sized):
        total = len(iterable)
    watched, items, start = _is_watched(), iter(iterable), time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if watched and done != total and time.monotonic() - start > PATIENCE_SECONDS:
            from tqdm import tqdm

            yield from tqdm(items, desc=description, total=total, initial=done, leave=False)
            return


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """Like `progress`, for one long call that has no steps to count: show the time that it takes.

    Examples
    --------
    >>> with waiting("Adding"):
    ...     sum(range(3))
    3
    """
    done, start = threading.Event(), time.monotonic()

    def tick() -> None:
        if done.wait(PATIENCE_SECONDS):
            return
        from tqdm import tqdm

        with tqdm(bar_format="{desc}", leave=False) as line:
            while not done.is_set():
                line.set_description_str(f"{description}: {time.monotonic() - start:.0f} s")
                done.wait(1)

    if not _is_watched():
        yield
        return
    clock = threading.Thread(target=tick)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
