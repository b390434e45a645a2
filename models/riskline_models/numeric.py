"""Array types, and the one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a loop. It releases the GIL, so threads run kernels side by side."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vector_kernel(function: _Function) -> _Function:
    """Like `kernel`, but sums may be reordered into SIMD lanes. NaN keeps its meaning."""
    options = {"reassoc", "contract", "nsz"}
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=options)
    return cast(_Function, compiler(function))


def sigmoid(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -log_odds))


@overload
def logit(probabilities: Floats, floor: float = ...) -> Floats: ...
@overload
def logit(probabilities: float, floor: float = ...) -> float: ...
def logit(probabilities: Any, floor: float = 1e-9) -> Any:
    bounded = np.clip(probabilities, floor, 1.0 - floor)
    return np.log(bounded) - np.log1p(-bounded)
