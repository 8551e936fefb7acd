"""The array types that annotations use, and quicker forms of NumPy calls that are slow on small arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def clip(values: Floats, least: float, most: float) -> Floats:
    return np.minimum(np.maximum(values, least), most)


def has_any(flags: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(flags))
