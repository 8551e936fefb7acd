"""Reads and writes a `Ring` of float16 in compiled code. Numba lacks that type, so it sees the bits.

A float16 has the bits of the float32 that is 2^112 times smaller, without 3 of exponent and 13 of fraction.
"""

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Ints
from ranwatch.core.compiled import jitable

Halves = tuple[NDArray[np.uint16], Ints]
"""A ring's values by slot and cell, and its steps."""
NO_SLOT = -1
_SIGN, _SIZE, _INFINITY = 0x8000, 0x7FFF, 0x7C00
_SCALE = 2.0**112


@jitable
def from_half(bits: int) -> float:
    """For the bits of a finite float16."""
    return float(np.uint32((bits & _SIGN) << 16 | (bits & _SIZE) << 13).view(np.float32)) * _SCALE


@jitable
def to_half(value: float) -> int:
    """The bits of the nearest float16, or of NaN for what does not fit."""
    bits = np.int64(np.float32(abs(value) / _SCALE).view(np.uint32))
    size = int((bits + 0xFFF + (bits >> 13 & 1)) >> 13)
    return _SIZE if size >= _INFINITY else size | _SIGN * (value < 0)


@jitable
def slot_of(ring: Halves, step: int) -> int:
    slot = step % len(ring[1])
    return slot if ring[1][slot] == step else NO_SLOT


@jitable
def value_in(ring: Halves, slot: int, cell: int) -> float:
    """NaN for `NO_SLOT`."""
    bits = ring[0][slot, cell]
    if slot == NO_SLOT or bits & _SIZE >= _INFINITY:
        return np.nan
    return from_half(bits)


@jitable
def value_at(ring: Halves, step: int, cell: int) -> float:
    """NaN for a step that the ring does not hold."""
    return value_in(ring, slot_of(ring, step), cell)


@jitable
def put_value(ring: Halves, step: int, cell: int, value: float) -> None:
    """Rounds to the nearest, and stores NaN for what does not fit. A step that is not held is dropped."""
    slot = slot_of(ring, step)
    if slot != NO_SLOT:
        ring[0][slot, cell] = to_half(value)
