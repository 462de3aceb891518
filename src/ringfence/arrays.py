"""NumPy arrays inside msgspec values, for model files and for messages between hosts."""

import math
from typing import Any, Literal, get_args

import msgspec
import numpy as np
import numpy.typing as npt

NumberType = Literal["|b1", "|u1", "<i4", "<i8", "<f4", "<f8"]

_LARGEST = 1e200  # times any float32, and summed, this stays finite
_LONGEST_EMPTY = 2**24


class _Packed(msgspec.Struct, forbid_unknown_fields=True):
    dtype: NumberType
    shape: tuple[int, ...]
    data: bytes


def pack_array(value: Any) -> Any:
    """msgspec's `enc_hook`."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.str not in get_args(NumberType):
        raise NotImplementedError(f"cannot pack a {type(value).__name__}")
    return _Packed(value.dtype.str, value.shape, value.tobytes())


def unpack_array(_: type, value: Any) -> np.ndarray:
    """msgspec's `dec_hook`."""
    packed = msgspec.convert(value, _Packed)
    if not packed.data and math.prod(filter(None, packed.shape)) > _LONGEST_EMPTY:
        raise ValueError("expected a smaller shape")  # no bytes, yet sizes are worked out from it
    # A copy is aligned and writable, so kernels need no second, read-only signature.
    return np.frombuffer(packed.data, packed.dtype).reshape(packed.shape).copy()


def require_array(
    array: np.ndarray, dtype: npt.DTypeLike, *shape: int | None, below: int | None = None
) -> None:
    """Check an array from outside before a kernel reads it, as kernels check no bounds.

    None in `shape` allows any length. Floats must be finite, and indices in `range(below)`.
    """
    fits = (
        array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True))
    )
    if not fits:
        raise ValueError(f"expected an array of {np.dtype(dtype)} and shape {shape}")
    if array.dtype.kind == "f" and not float(np.abs(array).max(initial=0)) < _LARGEST:
        raise ValueError("expected finite numbers of moderate size")
    if below is not None and array.size and not 0 <= array.min() <= array.max() < below:
        raise ValueError(f"expected indices below {below}")
