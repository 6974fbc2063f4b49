"""Working through many items on all cores, where one bad item doesn't stop the rest."""

import importlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from estimator_trainer.cpu import usable_cores
from estimator_trainer.errors import UserError

__all__ = ["map_items"]

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 16
# NumPy imports each of these when it is first named. If two threads name one at the same moment,
# the second can find it neither loading nor loaded, and recurse until Python stops it.
_LAZY_NUMPY_MODULES = ("fft", "linalg", "ma", "polynomial", "random", "rec", "strings")


def map_items(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    ahead: int = 2 * _MAX_THREADS,
) -> Iterator[Result | UserError]:
    """In order, `work(item)` or the `UserError` that it raised, with a bar on a terminal.

    Threads are enough, since decoding, resampling and Fourier transforms release Python's lock.
    At most `ahead` results wait in memory, for a slower item or for the caller.
    """

    def attempt(item: Item) -> Result | UserError:
        try:
            return work(item)
        except UserError as error:
            return UserError(str(error))  # Without the traceback, which holds the item's data.

    for name in _LAZY_NUMPY_MODULES:
        importlib.import_module(f"numpy.{name}")
    pool = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS))
    pending: deque[Future[Result | UserError]] = deque(
        pool.submit(attempt, item) for item in items[:ahead]
    )
    try:
        for index in tqdm(range(len(items)), description, disable=None, delay=1, leave=False):
            if index + ahead < len(items):
                pending.append(pool.submit(attempt, items[index + ahead]))
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
