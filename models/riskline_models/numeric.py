"""Array types, and the one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _QuickCache(FunctionCache):
    """Loads machine code without first loading the compiler, which takes 0.3 s and 25 MB."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


def _compile(function: _Function, **options: Any) -> _Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # What `cache=True` does, with the class above.
    compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """Compile a loop. It releases the GIL, so threads run kernels side by side."""
    return _compile(function)


def vector_kernel(function: _Function) -> _Function:
    """Like `kernel`, but sums may be reordered into SIMD lanes. NaN keeps its meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def sigmoid(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -log_odds))


@overload
def logit(probabilities: Floats, floor: float = ...) -> Floats: ...
@overload
def logit(probabilities: float, floor: float = ...) -> float: ...
def logit(probabilities: Any, floor: float = 1e-9) -> Any:
    bounded = np.clip(probabilities, floor, 1.0 - floor)
    return np.log(bounded) - np.log1p(-bounded)
