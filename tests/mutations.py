"""Small changes to a decoded JSON or MessagePack document, which keep most of its structure."""

import base64
import copy
import math
from collections import defaultdict

import numpy as np

INTEGERS = [0, 1, -1, 2, 9, 64, 255, 256, 1023, 1024, 65536, 10**6, 10**9]
INTEGERS += [2**31 - 1, 2**31, -(2**31), 2**32, 2**53, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1.0, 2.0, 1e-300, 1e-30, 1e9, 1e30, 3.4e38, 1e308, -1e308]
FLOATS += [math.inf, -math.inf, math.nan]
TEXTS = ["", " ", "\0", "^.*$", "*", "{}", "'; --", "%", "é" * 300]
OTHERS = [None, True, 0, 0.5, "", [], {}]


def mutated(document, rng):
    """A copy with up to three changes, and the places of those."""
    holder, changed = [copy.deepcopy(document)], []
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        places = defaultdict(list)  # by name, so that a long list does not get all the changes
        for path, parent, key in _places(holder, ""):
            places[path].append((parent, key))
        words = [p[key] for found in places.values() for p, key in found if type(p[key]) is str]
        parent, key = rng.choice(places[path := rng.choice(sorted(places))])
        parent[key] = _changed(parent[key], words, rng)
        changed.append(f"{path} = {parent[key]!r:.80}")
    return holder[0], changed


def _places(node, path):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        own = f"{path}/{key}" if isinstance(node, dict) else f"{path}/*"
        yield own, node, key
        if isinstance(child, dict | list) and not _is_array(child):
            yield from _places(child, own)


def _is_array(value):
    return isinstance(value, dict) and value.keys() == {"dtype", "shape", "data"}


def _changed(value, words, rng):
    if rng.random() < 0.05:
        return copy.copy(rng.choice(OTHERS))
    match value:
        case dict() if _is_array(value):
            return _changed_array(value, rng)
        case bool():
            return not value
        case int():
            return rng.choice([*INTEGERS, *[abs(value - 1), value // 2, (value + 1) % 2**63] * 4])
        case float():
            return rng.choice(FLOATS)
        case str():
            return rng.choice(rng.choice([TEXTS, words, words]))
        case list():
            return copy.deepcopy(rng.choice([[], value[1:], value[:-1], value[::-1], value * 2]))
        case dict() if value:
            gone = rng.choice(list(value))
            return {key: kept for key, kept in value.items() if key != gone}
    return rng.choice(rng.choice([INTEGERS, FLOATS, TEXTS, words or TEXTS]))


def _changed_array(packed, rng):
    is_text = isinstance(packed["data"], str)
    data = base64.b64decode(packed["data"]) if is_text else packed["data"]
    array = np.frombuffer(data, packed["dtype"]).reshape(packed["shape"]).copy()
    with np.errstate(all="ignore"):
        array = rng.choice([_other_cells, _other_shape])(np.atleast_1d(array), rng)
    data = base64.b64encode(array.tobytes()).decode() if is_text else array.tobytes()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": data}


def _other_cells(array, rng):
    if array.size:
        edges = FLOATS if array.dtype.kind == "f" else [*INTEGERS, *[array.max() + 1] * 8]
        where = rng.choice([rng.randrange(array.size), -1, slice(None)])
        array.reshape(-1)[where] = np.array(rng.choice(edges)).astype(array.dtype)
    return array


def _other_shape(array, rng):
    axis = rng.randrange(array.ndim)
    if rng.random() < 0.1 and array.ndim > 1:  # no cells, however long the other axis is
        shape = list(array.shape)
        shape[axis], shape[axis - 1] = 0, rng.choice([2**20, 2**24, 2**40])
        return np.empty(shape, array.dtype) if math.prod(filter(None, shape)) < 2**59 else array
    if rng.random() < 0.2:
        return rng.choice([array.T, array.ravel(), array[None], array.astype("<f8"), array > 0])
    kept = np.arange(min(array.shape[axis], 2**20))
    return array.take(rng.choice([kept[:0], kept[:1], kept[1:], kept[::-1], kept.repeat(2)]), axis)
