"""Saved state as MessagePack, with arrays in NumPy's format and frames in Arrow's. Nothing is pickled."""

from io import BytesIO
from typing import Any, TypeVar

import cramjam
import msgspec
import numpy as np
import polars as pl
from numpy.lib import format as npy

T = TypeVar("T")
_ARRAY, _FRAME, _COMPRESSED_ARRAY = 1, 2, 3
# A state is copied several times on its way into a checkpoint, which costs more than compressing it first.
_COMPRESSED_FROM_BYTES = 1 << 20


def encode_state(state: Any) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_pack)


def decode_state(data: bytes, state_type: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=state_type, ext_hook=_unpack)


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    buffer = BytesIO()
    if isinstance(value, np.ndarray):
        # What `np.save` writes, with one copy of the values where that makes three.
        npy.write_array_header_1_0(buffer, npy.header_data_from_array_1_0(value))
        parts = (buffer.getbuffer(), value.ravel("A").view(np.uint8).data)
        if value.nbytes < _COMPRESSED_FROM_BYTES:
            return msgspec.msgpack.Ext(_ARRAY, b"".join(parts))
        return msgspec.msgpack.Ext(
            _COMPRESSED_ARRAY, b"".join(cramjam.zstd.compress(part, level=1) for part in parts)
        )
    if isinstance(value, pl.DataFrame):
        # Writing locks a frame, and an adviser that reads it meanwhile would deadlock the interpreter.
        value.clone().write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
        return msgspec.msgpack.Ext(_FRAME, buffer.getvalue())
    raise TypeError(f"state cannot hold a {type(value).__name__}")


def _unpack(code: int, data: memoryview) -> Any:
    buffer = BytesIO(cramjam.zstd.decompress(data) if code == _COMPRESSED_ARRAY else data)
    return pl.read_ipc_stream(buffer) if code == _FRAME else np.load(buffer, allow_pickle=False)


def encode_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())


def plain_json(value: Any) -> Any:
    """What a value reads as after a trip through JSON: lists for tuples and arrays, None for NaN."""
    return msgspec.json.decode(encode_json(value))
