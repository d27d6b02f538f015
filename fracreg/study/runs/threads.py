"""Runs use one thread, which is quicker for their small matrices and gives the same bits everywhere."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread(torch_too: bool) -> Iterator[None]:
    """Limit the libraries for a while."""
    with ExitStack() as stack:
        stack.enter_context(_libraries().limit(limits=1))
        if torch_too:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
