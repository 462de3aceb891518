"""Habits of spreadsheets and exports that must not change a result."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringfence
from ringfence.data.duplicates import without_duplicates
from ringfence.data.encoding import RecordEncoder, encode, encode_cells, encode_times
from ringfence.data.formats import reading
from ringfence.data.formats.reading import read_table
from ringfence.data.inference import infer_schema
from ringfence.data.roles import Roles, resolve_roles
from ringfence.errors import RingfenceError


def table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("units", ["EUR,years,,0/1 flag", "[EUR],,,", "(k),(a),text,-", "-,-,,"])
def test_a_row_of_units_is_skipped(units, tmp_path):
    names, rows = "pay,age,house,y\n", "5,30,own,0\n7,41,rent,1\n6,52,own,0\n"
    assert table(tmp_path, f"{names}{units}\n{rows}").equals(table(tmp_path, names + rows))


@pytest.mark.parametrize("first", ["never,own,no", "n/a,boat,n/a", "never,boat,maybe"])
def test_a_first_row_without_figures_is_still_a_row(first, tmp_path):
    assert table(tmp_path, f"arrears,house,y\n{first}\n5,own,no\n7,rent,yes\n").height == 3


def test_a_word_for_a_gap_is_not_unreadable():
    frame = pl.DataFrame({"x": ["1", "2", "3", "Missing", None, "n/a", "about 5"]})
    assert encode_cells(frame, infer_schema({"bank": frame}, Roles()))[1] == {"x": 2}


def test_a_spreadsheets_date_numbers_are_the_same_dates():
    days = [36526, 45292, 45351]
    numbers = pl.DataFrame({"Issue date": days, "paid_to_date": days})
    dates = [date(1899, 12, 30) + timedelta(days=n) for n in days]
    clean = numbers.with_columns(pl.Series("Issue date", dates))
    schema = infer_schema({"bank": clean}, Roles())
    assert infer_schema({"bank": numbers}, Roles()) == schema
    assert_array_equal(encode(numbers, schema), encode(clean, schema))
    assert_array_equal(
        RecordEncoder(schema)(numbers.row(0, named=True)), encode(clean, schema)[:, 0]
    )
    with pytest.raises(RingfenceError, match="spreadsheet's date numbers"):
        encode_times(numbers, Roles(time="issue date"))
    in_seconds = Roles(time="issue date", types={"issue date": "number"})
    assert_array_equal(encode_times(numbers, in_seconds), days)


def test_seconds_since_a_start_never_pass_for_date_numbers():
    frame = pl.DataFrame({"timestamp": [0, 45292], "x": [1, 2]})
    schema = infer_schema({"bank": frame}, Roles(time="timestamp"))
    assert_array_equal(encode(frame[1:], schema), encode(frame, schema)[:, 1:])


@pytest.mark.parametrize("model", ["trees", "logistic"])
def test_look_alike_rows_keep_their_weight(model):
    rng = np.random.default_rng(0)
    band, region = rng.integers(3, size=6000), rng.choice(["north", "south"], 6000)
    bands = np.array(["1001-4999", "5001-9999", "10001-24999"])
    y = rng.random(6000) < np.array([0.03, 0.1, 0.3])[band]
    frame = pl.DataFrame({"band": bands[band], "region": region, "y": y})
    own = ringfence.train(frame, label="y", model=model, compare=False).models["bank"]
    p = own.predict_proba(frame)[:, 1]
    assert_allclose(
        [p[band == k].mean() for k in range(3)], [y[band == k].mean() for k in range(3)], atol=0.015
    )


@pytest.mark.parametrize(
    ("row", "roles", "n_kept"),
    [
        ({"age": 41, "day": "2024-01-31", "pay": 2500}, {}, 2),
        ({"age": 41, "at": "2024-01-31 09:30:12"}, {}, 1),
        ({"pay": 2513.27, "rate": 0.0731}, {}, 1),
        ({"pay": 2513.27, "rate": 0.0731}, {"duplicates": "keep"}, 2),
        ({"n": 1}, {"id": "n"}, 1),
        ({"n": 1}, {"duplicates": "drop"}, 1),
    ],
)
def test_a_repeat_is_dropped_if_chance_cannot_explain_it(row, roles, n_kept):
    typed = pl.DataFrame([row, row])
    for frame in (typed, typed.cast(pl.String)):
        assert without_duplicates(frame, Roles(**roles)).height == n_kept


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_settings_in_any_editors_encoding(encoding, tmp_path):
    (tmp_path / "job.toml").write_bytes('Label = "Bonität"\r\n'.encode(encoding))
    assert resolve_roles(tmp_path / "job.toml") == Roles(label="Bonität")


def test_a_parquet_file_of_too_many_cells_is_refused(tmp_path, monkeypatch):
    pl.DataFrame({"x": range(6), "y": 0}).write_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(reading, "MAX_PARQUET_CELLS", 11)
    with pytest.raises(RingfenceError, match="has 12 cells"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("rare", ["1.234.567", '"1.234,5"'])
def test_one_late_cell_settles_the_decimal_mark_of_a_long_column(tmp_path, rare):
    cells = ["12"] * 1000
    cells[0], cells[777], cells[778] = "1.234", rare, '"0,5"'
    (path := tmp_path / "long.csv").write_text("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert read_table(path)["x"][0] == "1234"
