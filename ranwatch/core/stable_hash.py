"""Hashes that may be saved. Those of Polars may not, since it changes them from release to release."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from ranwatch.core.arrays import Hashes, Ints

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def text_hashes(texts: Sequence[str]) -> Hashes:
    """It loops in Python, so call it for a region's ids and not for each record.

    >>> hex(text_hashes(["S00001-1"])[0])
    '0x26d907e6f81bbe9b'
    """
    return np.fromiter(map(_text_hash, texts), np.uint64, len(texts))


def relation_hashes(sources: Hashes, targets: Hashes) -> Hashes:
    """From the hashes of the two cells. The shift tells a relation from its reverse."""
    return sources ^ (targets >> np.uint64(1))


def timed_hashes(hashes: Hashes, times_ms: Ints) -> Hashes:
    """Of something that has a hash, at a time."""
    return hashes + times_ms.view(np.uint64) * _MIXER


@lru_cache(maxsize=1 << 15)
def _text_hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")
