"""How fused loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that frees the GIL and divides as NumPy does, which lets it vectorise."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def compiled_reordered[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, but sums and products may be taken in any order, so that reductions vectorise too."""
    jit = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
    return cast(Function, jit(function))
