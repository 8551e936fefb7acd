"""Finding what a vendor has added to a standard's XML, where it may reuse the standard's names."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Ints
from ranwatch.formats.vendors.measurements import factorised

STANDARDS_SITE = "3gpp.org"


class Outline(NamedTuple):
    """The tags of some files, in document order."""

    spellings: pl.DataFrame
    """The distinct tags, with `name`, `prefix`, `is_end` and `is_empty`."""
    spelling_of: Ints
    depths: Ints
    """How many elements are open after each tag."""
    roots: Ints

    def ends(self, starts: Ints) -> Ints:
        """The place of each element's end tag. An unfinished one ends after the table."""
        ends, levels = starts.copy(), self.depths[starts]
        is_open = ~self.spellings["is_empty"].to_numpy()[self.spelling_of[starts]]
        for level in np.unique(levels[is_open]):
            outside = np.append(np.flatnonzero(self.depths < level), len(self.depths))
            chosen = is_open & (levels == level)
            ends[chosen] = outside[np.searchsorted(outside, starts[chosen])]
        return ends


def extension_tags(
    outline: Outline, standard: Collection[str], declaring: Ints, attributes: Sequence[dict[str, str]]
) -> Ints:
    """The places of the elements with other names or of another namespace, and of all that they hold.

    `declaring` has the places of the tags that may declare namespaces, and `attributes` has their attributes.
    """
    is_foreign = _are_of_foreign_namespace(outline, declaring, attributes)
    is_start = ~outline.spellings["is_end"].to_numpy()
    is_unknown = is_start & ~outline.spellings["name"].is_in(list(standard)).to_numpy()
    if not (is_unknown.any() or is_foreign.any()):
        return np.zeros(0, np.int64)
    starts = np.flatnonzero(is_unknown[outline.spelling_of] | is_foreign & is_start[outline.spelling_of])
    count = len(is_foreign)
    opened = np.bincount(starts, minlength=count + 2)
    closed = np.bincount(outline.ends(starts) + 1, minlength=count + 2)
    return np.flatnonzero((opened - closed).cumsum()[:count])


def _are_of_foreign_namespace(
    outline: Outline, declaring: Ints, attributes: Sequence[dict[str, str]]
) -> Flags:
    """Some nodes put only the root in the standard's namespace, and some only the other elements."""
    prefixes, code_of_spelling = factorised(outline.spellings["prefix"])
    codes = {f"xmlns:{prefix}".removesuffix(":"): code for code, prefix in enumerate(prefixes)}
    bindings = [
        (place, codes[name], uri)
        for place, given in zip(declaring.tolist(), attributes, strict=True)
        for name, uri in given.items()
        if name in codes
    ]
    of_roots = set(zip(outline.roots, code_of_spelling[outline.spelling_of[outline.roots]], strict=True))
    own = {"", *(uri for place, code, uri in bindings if (place, code) in of_roots or STANDARDS_SITE in uri)}
    is_foreign = np.zeros(count := len(outline.depths), bool)
    if all(uri in own for _, _, uri in bindings):
        return is_foreign
    starts, bound, binds_foreign = np.array([(*one[:2], one[2] not in own) for one in bindings]).T
    # Each prefix gets a range of keys to itself, so that one search serves them all.
    keys = code_of_spelling.astype(np.int64)[outline.spelling_of] * (count + 1) + np.arange(count)
    firsts, lasts = bound * (count + 1) + starts, bound * (count + 1) + outline.ends(starts)
    levels = outline.depths[starts] + (firsts == lasts)
    # An inner declaration overrules an outer one. Those of one level do not overlap.
    for level in np.unique(levels):
        chosen = np.flatnonzero(levels == level)
        chosen = chosen[np.argsort(firsts[chosen])]
        nearest = chosen[np.searchsorted(firsts[chosen], keys, "right") - 1]
        is_inside = (firsts[nearest] <= keys) & (keys <= lasts[nearest])
        is_foreign[is_inside] = binds_foreign[nearest[is_inside]]
    return is_foreign
