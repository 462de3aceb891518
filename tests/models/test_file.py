import base64
import hashlib
import json
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from tables import payments

import ringfence
from ringfence.models.model import Model

ROWS = payments(50, seed=5)


def resealed(data, change):
    """A file with other contents and a checksum to match."""
    document = json.loads(data)
    change(document["model"])
    body = json.dumps(document["model"])
    head = {**document, "sha256": hashlib.sha256(body.encode()).hexdigest(), "model": None}
    return json.dumps(head).replace("null", body).encode()


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "a.model")
    loaded = ringfence.load(tmp_path / "a.model")
    assert (loaded.version, loaded.record) == (model.version, model.record)
    assert loaded.score_table(ROWS).equals(model.score_table(ROWS))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-10], "cut short"),
        (lambda data: b"", "not a Ringfence model"),
        (lambda data: pickle.dumps({}), "not a Ringfence model"),
        (lambda data: b'{"model":' + b"[" * 100_000, "not a Ringfence model"),
        (lambda data: data.replace(b'"amount"', b'"amounT"'), "checksum"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "Upgrade"),
        (lambda data: resealed(data, lambda m: m["schema"].update(features=[])), "not a valid"),
        (lambda data: resealed(data, lambda m: m.update(threshold=1.5)), "not a valid"),
    ],
)
def test_a_bad_file_gets_a_clear_message(runs, spoil, message):
    with pytest.raises(ringfence.RingfenceError, match=message):
        Model.from_bytes(spoil(runs["trees", "exact"].shared.to_bytes()))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_change_to_its_arrays_is_refused_or_harmless(runs):
    data, rng, n_loaded = runs["trees", "private"].shared.to_bytes(), np.random.default_rng(0), 0

    def change(model):
        part = model["blend"]["parts"][rng.integers(2)]
        array = part[rng.choice(sorted(part.keys() - {"type"}))]
        raw = np.frombuffer(base64.b64decode(array["data"]), np.uint8).copy()
        raw[rng.integers(len(raw), size=3)] = rng.integers(256, size=3)
        array["data"] = base64.b64encode(raw).decode()

    for _ in range(150):
        with suppress(ringfence.RingfenceError):
            p = Model.from_bytes(resealed(data, change)).predict_proba(ROWS)
            assert ((p >= 0) & (p <= 1)).all()
            n_loaded += 1
    assert 0 < n_loaded < 150


def test_a_failed_save_leaves_the_earlier_file_whole(runs, tmp_path, monkeypatch):
    def half_written(path, data):
        with path.open("wb") as file:
            file.write(data[:100])
        raise OSError("No space left on device")

    first, second = runs["trees", "exact"].shared, runs["logistic", "exact"].shared
    first.save(tmp_path / "a.model")
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError):
        second.save(tmp_path / "a.model")
    assert [ringfence.load(path).version for path in tmp_path.iterdir()] == [first.version]
