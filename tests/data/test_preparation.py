import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from ringfence.data.encoding import encode
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import FileSummary, prepare
from ringfence.data.roles import Roles
from ringfence.data.screening import suspect_columns
from ringfence.errors import RingfenceError


def prepared(frame, **roles):
    return prepare(frame, infer_schema({"bank": frame}, Roles(label="fraud", **roles)))


def test_the_summary_accounts_for_every_row():
    frame = pl.DataFrame(
        {
            "amount": ["1", "1", "1", "x", "5", "5"],
            "note": ["a", "a", "b", "a", "a", "a"],
            "fraud": [1, 1, 1, 0, None, None],
        }
    )
    rows, summary = prepared(frame, ignore=("note",), amount="amount", duplicates="drop")
    assert summary == FileSummary(
        rows_read=6, duplicates=2, unlabelled=1, rows=3, positives=2, unreadable_cells={"amount": 1}
    )
    assert_array_equal(rows.amounts, [1, 1, np.nan])


@pytest.mark.parametrize("seed", range(3))
def test_kept_rows_are_those_that_pandas_keeps(seed):
    rng = np.random.default_rng(seed)
    cells = {name: rng.choice([0.0, 1.0, np.nan], 400) for name in ("a", "b", "c", "d", "fraud")}
    frame = pl.DataFrame(cells)
    schema = infer_schema({"bank": frame}, Roles(label="fraud", duplicates="drop"))
    rows, _ = prepare(frame, schema)
    expected = frame.to_pandas().drop_duplicates().dropna(subset="fraud")
    assert rows.features.flags.c_contiguous
    assert_array_equal(rows.features, encode(pl.from_pandas(expected), schema))
    assert_array_equal(rows.labels, expected["fraud"])
    assert prepare(frame, schema, drop_duplicates=False)[1].duplicates == 0


def test_keys_depend_on_nothing_but_the_row():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.integers(2, size=70_000) for name in ("a", "b", "fraud")})
    frame = frame.with_row_index("n").with_columns(t=pl.col("a") * 60)
    roles = {"id": "n", "time": "t"}
    keys = prepared(frame, **roles)[0].keys
    some = rng.permutation(70_000)[:500]
    retyped = frame[some].cast(pl.String).select(reversed(frame.columns)).rename(str.upper)
    assert_array_equal(prepared(retyped, **roles)[0].keys, keys[some])
    assert len(np.unique(keys)) == len(keys)
    for byte in keys.view(np.uint8).reshape(-1, 8).T:
        assert stats.chisquare(np.bincount(byte)).pvalue > 1e-4


def test_every_cell_and_its_place_change_the_key():
    frame = pl.DataFrame({"a": [1, 2, 1, 1], "b": [2, 1, 2, None], "fraud": [0, 0, 1, 0]})
    assert len(set(prepared(frame)[0].keys)) == 4


def test_a_row_with_no_account_is_its_own_unit():
    frame = pl.DataFrame({"card": ["a", "A", None, None], "x": [1, 2, 3, 4], "fraud": [0] * 4})
    rows, _ = prepared(frame, account="card")
    assert rows.units[0] == rows.units[1]
    assert_array_equal(rows.units[2:], rows.keys[2:])


def test_a_row_with_no_time_is_refused():
    with pytest.raises(RingfenceError, match="no time in row 2 of column 't'"):
        prepared(pl.DataFrame({"t": [1, None], "fraud": [0, 1]}), time="t")


def test_ids_and_leaks_are_pointed_out_and_honest_columns_are_not():
    rng, n = np.random.default_rng(0), 3000
    fraud = rng.random(n) < 0.05
    honest = {
        "strong": rng.normal(size=n) + 3 * fraud,
        "cents": rng.integers(10**7, size=n),
        "shop": rng.integers(300, size=n).astype(str).astype(object) + "x",
        "paid": rng.integers(2, size=n),
    }
    ids = {
        "row": np.arange(n),
        "customerId": rng.permutation(n),
        "token": [f"t{number}" for number in rng.permutation(n)],
    }
    leaks = {
        "scenario": fraud * rng.integers(1, 4, n),
        "refund": np.where(fraud, rng.normal(size=n), np.nan),
        "status": np.where(fraud, rng.choice(["lost", "stolen"], n), rng.choice(["ok", "new"], n)),
    }
    frame = pl.DataFrame({**honest, **ids, **leaks, "fraud": fraud})
    frames = {"north": frame[::2], "south": frame[1::2]}
    schema = infer_schema(frames, Roles(label="fraud"))
    rows = {bank: prepare(held, schema)[0] for bank, held in frames.items()}
    warnings = {text.split("'")[1]: text for text in suspect_columns(frames, schema, rows)}
    assert warnings.keys() == ids.keys() | leaks.keys()
    assert all(("--id" in text) == (name in ids) for name, text in warnings.items())


@pytest.mark.parametrize(
    "dtype", [pl.Categorical, pl.String, pl.Float32, pl.UInt8, pl.Decimal(9, 2)]
)
def test_any_type_of_column_gives_the_same_rows(dtype):
    frame = pl.DataFrame({"x": np.arange(40) % 7, "fraud": np.arange(40) % 2})
    frames = {"bank": frame.cast(pl.String).cast(dtype)}
    schema = infer_schema(frames, Roles(label="fraud"))
    rows, _ = prepare(frames["bank"], schema)
    assert_array_equal(rows.keys, prepared(frame)[0].keys)
    assert suspect_columns(frames, schema, {"bank": rows}) == []


def as_set(rows):
    return set(zip(rows.keys.tolist(), map(bytes, rows.features.T.copy()), strict=True))


@pytest.mark.parametrize(
    ("columns", "roles"),
    [
        ({"x": [-1, -2] * 50}, {"special": {"x": (-1.0, -2.0)}}),
        ({"x": range(100)}, {"amount": "x", "intervals": {"x": (500.0,)}}),
        ({"x": 1, "note": np.arange(100) // 2}, {"ignore": ("note",), "duplicates": "drop"}),
    ],
)
def test_one_row_fewer_changes_one_key_among_look_alikes(columns, roles):
    frame = pl.DataFrame(columns | {"fraud": [0] * 100})
    whole, fewer = (prepared(rows, **roles)[0] for rows in (frame, frame[1:]))
    assert len(as_set(whole) ^ as_set(fewer)) <= 1
    if whole.amounts is not None:
        assert_array_equal(whole.keys[1:], fewer.keys)


def test_a_code_of_many_nines_does_not_make_a_look_alike_a_duplicate():
    frame = pl.DataFrame({"used": [0.9999999, 0.7348215] * 2, "age": 41, "fraud": 0})
    assert prepared(frame)[1].duplicates == 1
