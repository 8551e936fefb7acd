"""Making a message fit its topic. A message that the broker refuses would block its partition for good."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from ranwatch.core.records import DATA_STREAMS
from ranwatch.streams.history import history_messages, read_history_message

Document = dict[str, Any]
CUT_SHORT = "cut_short"
"""The key that marks a value of which a part was left out."""
_TOO_LARGE_NOTE = "Details are left out: they are too large for the topic's max.message.bytes."
_SHORTEST_TEXT = 2000


def fitted(topic: str, value: bytes, limit_bytes: int) -> list[bytes]:
    """The value itself if it fits. Otherwise its rows in several values, or one value with less detail.

    The result is empty if nothing can be left out. An input record is never changed or dropped here.
    """
    if len(value) <= limit_bytes:
        return [value]
    if topic == "history":
        readings = read_history_message(value)
        count = sum(len(part.observed) for *_, part in readings)
        parts = list(history_messages(readings, (count + 1) // 2)) if count > 1 else []
    elif topic in (*DATA_STREAMS, "rejected") and b"\n" in value:
        lines = value.split(b"\n")
        parts = [b"\n".join(lines[: len(lines) // 2]), b"\n".join(lines[len(lines) // 2 :])]
    else:
        return [value] if topic in DATA_STREAMS else _shortened(topic, value, limit_bytes)
    return [piece for part in parts for piece in fitted(topic, part, limit_bytes)]


def _shortened(topic: str, value: bytes, limit_bytes: int) -> list[bytes]:
    document = msgspec.json.decode(value)
    for _ in _STEPS.get(topic, _shorten_entry)(document):
        if len(value := msgspec.json.encode(document)) <= limit_bytes:
            return [value]
    return []


# Each of these leaves out a little more before it yields again, what matters least first.


def _shorten_alert(alert: Document) -> Iterator[None]:
    evidence, cell_count = alert["evidence"], len(alert["cells"])
    evidence[CUT_SHORT] = True
    yield from _halvings(evidence)
    evidence["cell_count"] = cell_count
    yield from _halvings(alert, ("cells", "summary"))


def _shorten_view(whole: str, halved: tuple[str, ...], view: Document) -> Iterator[None]:
    """The lists under `whole` belong together, so they are left out all at once."""
    view |= {whole: {}, "note": f"{view['note']} {_TOO_LARGE_NOTE}".strip()}
    yield
    yield from _halvings(view, halved)


def _shorten_entry(entry: Document) -> Iterator[None]:
    entry[CUT_SHORT] = True
    yield from _halvings(entry)


def _halvings(document: Document, keys: tuple[str, ...] | None = None) -> Iterator[None]:
    """Halves the largest list, table or text, until only small values are left."""
    while sizes := {key: len(msgspec.json.encode(document[key])) for key in keys or document}:
        key = max(sizes, key=sizes.__getitem__)
        if sizes[key] <= _SHORTEST_TEXT:
            return
        document[key] = _halved(document[key])
        yield


def _halved(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(list(value.items())[: len(value) // 2])
    return value[: len(value) // 2] if isinstance(value, list | str) else None


_STEPS: dict[str, Callable[[Document], Iterator[None]]] = {
    "alerts": _shorten_alert,
    "views": partial(_shorten_view, "view", ("judged", "unjudged", "note")),
    "feeds": partial(_shorten_view, "sources", ("last_refusal", "note")),
}
