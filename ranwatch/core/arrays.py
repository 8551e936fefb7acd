"""The array types that annotations use, and quicker forms of NumPy calls that are slow on small arrays."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.compiled import jitable

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
_Numbers = TypeVar("_Numbers", Floats, float)


@jitable
def clip(values: _Numbers, least: float, most: float) -> _Numbers:
    """NaN stays NaN."""
    return np.minimum(np.maximum(values, least), most)


def has_any(flags: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(flags))
