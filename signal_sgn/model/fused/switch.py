"""Which tensors take the compiled paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_IS_PLAIN = ContextVar("is_plain", default=False)


def is_compiled_for(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and not _IS_PLAIN.get()


@contextmanager
def plain_torch() -> Iterator[None]:
    """Inside, the CPU runs what a GPU does. Tests and benchmarks compare with that."""
    token = _IS_PLAIN.set(True)
    try:
        yield
    finally:
        _IS_PLAIN.reset(token)
