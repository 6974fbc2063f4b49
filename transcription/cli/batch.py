"""Working through a command's input files, so that a bad one doesn't stop the others."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from estimator_trainer.errors import UserError

_log = logging.getLogger(__name__)
_Item = TypeVar("_Item")


def count_failures(
    work: Callable[[_Item], None], items: Sequence[_Item], threads: int, stack: contextlib.ExitStack
) -> int:
    """Does `work` on each of `items`, and logs each mistake. That of a lone item is raised.

    The threads are waited for as `stack` closes. Close a model that they use before that, so that
    after an interrupt they stop at their next chunk.
    """

    def fails(item: _Item) -> bool:
        try:
            work(item)
        except (UserError, OSError) as error:
            if len(items) == 1:
                raise
            _log.error("%s", error)
            return True
        return False

    results: Iterator[bool] = map(fails, items)
    if min(threads, len(items)) > 1:
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        results = pool.map(fails, items)
    return sum(tqdm(results, total=len(items), unit="file", disable=None, leave=False))
