"""Hashes that are the same on every machine and in every version, as Polars' own are not."""

import zlib
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.cells import as_text, canonical_text, canonical_texts
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.kernels import kernel, threaded

_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), 2**32 - 1) ^ (2**32 - 1) for byte in range(256)])
_FNV_OFFSET, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3
_MIX_1, _MIX_2, _GOLDEN = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15
_FEW = 500  # values, up to which Python is done before Polars has started
_NAMES_A_BUCKET = 5
_BLOCK_ROWS = 2048  # a block's running hashes stay in the first-level cache
_TASK_ROWS = 32 * _BLOCK_ROWS


def buckets(series: pl.Series) -> np.ndarray:
    """Each cell's category: the CRC-32 of its canonical text, as a float32 bucket or NaN."""
    if series.dtype in (pl.String, pl.Boolean) or series.dtype.is_integer():
        if len(series) <= _FEW:
            return np.array([bucket(cell) for cell in series.to_list()], np.float32)
        if series.head(10 * _FEW).n_unique() <= _FEW and len(values := series.unique()) <= _FEW:
            return series.replace_strict(values, pl.Series(buckets(values))).to_numpy()
    return _crc_buckets(*_packed(series), _CRC_TABLE)


def bucket(value: Any) -> float:
    """`buckets` for one value."""
    text = canonical_text(value)
    return np.nan if text is None else zlib.crc32(text.encode()) % CATEGORY_BUCKETS


def bucket_names(cells: pl.Series) -> dict[int, tuple[str, ...]]:
    """The commonest values in each bucket, each in its commonest spelling."""
    counted = as_text(cells).alias("text").drop_nulls().value_counts()
    spelled = counted.sort("count", "text", descending=[True, False])["text"]
    spelled = spelled.filter(canonical_texts(spelled).is_first_distinct())
    found = pl.DataFrame({"bucket": buckets(spelled).astype(np.float32), "text": spelled})
    kept = found.drop_nans("bucket").group_by("bucket").agg(pl.col("text").head(_NAMES_A_BUCKET))
    return {int(at): tuple(texts) for at, texts in kept.iter_rows()}


def identities(series: pl.Series) -> np.ndarray:
    """A uint64 for each id or account: FNV-1a of its canonical text, mixed. 0 for a gap."""
    return _mixed_fnv(*_packed(series))


def identity(value: Any) -> int:
    """`identities` for one value."""
    text = (canonical_text(value) or "").encode()
    return int(_identity(text, 0, len(text)))


def row_keys(cells: np.ndarray, which: np.ndarray, extras: list[np.ndarray]) -> np.ndarray:
    """Hash each row of float32 `cells[which]` (n_features, n_rows) and of the uint64 `extras`."""
    keys = np.zeros(cells.shape[1], np.uint64)
    bits = cells.view(np.uint32)
    threaded(
        lambda start: _absorb_cells(keys[start : start + _TASK_ROWS], bits, which, start),
        range(0, len(keys), _TASK_ROWS),
    )
    for extra in extras:
        _absorb(keys, extra)
    return keys


def _packed(series: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """All canonical texts as one run of UTF-8, and the n_rows + 1 offsets that bound them."""
    text = canonical_texts(series).fill_null("")
    offsets = np.zeros(len(text) + 1, np.int64)
    np.cumsum(text.str.len_bytes().to_numpy(), out=offsets[1:])
    return np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8), offsets


@kernel
def _crc_buckets(text: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> np.ndarray:
    result = np.full(len(offsets) - 1, np.nan, np.float32)
    for row in range(len(result)):
        if offsets[row] < offsets[row + 1]:
            crc = 0xFFFFFFFF
            for at in range(offsets[row], offsets[row + 1]):
                crc = table[(crc ^ text[at]) & 0xFF] ^ (crc >> 8)
            result[row] = (crc ^ 0xFFFFFFFF) % CATEGORY_BUCKETS
    return result


@kernel
def _mixed_fnv(text: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    result = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(result)):
        result[row] = _identity(text, offsets[row], offsets[row + 1])
    return result


@kernel
def _identity(text: np.ndarray | bytes, start: int, stop: int) -> np.uint64:
    state = np.uint64(_FNV_OFFSET)
    for at in range(start, stop):
        state = (state ^ np.uint64(text[at])) * np.uint64(_FNV_PRIME)
    return max(_mix(state), np.uint64(1)) if start < stop else np.uint64(0)


@kernel
def _absorb_cells(keys: np.ndarray, bits: np.ndarray, which: np.ndarray, offset: int) -> None:
    for start in range(0, len(keys), _BLOCK_ROWS):
        block = keys[start : start + _BLOCK_ROWS]
        for feature in which:
            cells = bits[feature, offset + start :]
            for row in range(len(block)):
                block[row] = _mix(block[row] ^ np.uint64(cells[row]))


@kernel
def _absorb(keys: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(keys)):
        keys[row] = _mix(keys[row] ^ values[row])


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    state += np.uint64(_GOLDEN)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(_MIX_1)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(_MIX_2)
    return state ^ (state >> np.uint64(31))
