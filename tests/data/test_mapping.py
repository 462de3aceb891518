import tomllib
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from unlike_banks import MAPPING, SCHEMA, as_the_bank_keeps, loans

from ringfence.data.agreed.mapping_file import read_mapping
from ringfence.data.agreed.units import factor
from ringfence.data.encoding import RecordEncoder, encode, encode_labels, encode_times
from ringfence.data.formats.reading import read_table
from ringfence.data.inference import declared_schema
from ringfence.data.roles import Roles, resolve_roles
from ringfence.errors import RingfenceError

ROLES = resolve_roles(**tomllib.loads(SCHEMA))
SOUTH = read_mapping(tomllib.loads(MAPPING), ROLES)
AGREED = loans(200)
OWN = as_the_bank_keeps(AGREED)


@pytest.mark.parametrize("saved", [None, {}, {"separator": ";", "decimal_comma": True}])
def test_mapped_rows_are_the_agreed_rows(saved, tmp_path):
    own, schema = OWN, declared_schema(ROLES)
    if saved is not None:
        OWN.write_csv(tmp_path / "own.csv", **saved)
        own = read_table(tmp_path / "own.csv")
    expected = encode(AGREED, schema)
    assert_array_equal(encode(SOUTH.apply(own), schema), expected)
    assert_array_equal(encode_labels(SOUTH.apply(own), ROLES), encode_labels(AGREED, ROLES))
    read = RecordEncoder(schema)
    assert_array_equal([read(SOUTH.apply_record(row)) for row in own.to_dicts()], expected.T)


@pytest.mark.parametrize(
    ("own", "agreed", "expected"),
    [
        ("thousands", None, 1000),
        ("Thousands of EUR", "EUR", 1000),
        ("EUR", "ten thousand EUR", Fraction(1, 10_000)),
        ("%", "fraction", Fraction(1, 100)),
        ("basis points", "per cent", Fraction(1, 100)),
        ("years", "months", 12),
        ("thousand EUR a month", "EUR/year", 12_000),
    ],
)
def test_units(own, agreed, expected):
    assert factor(own, agreed) == expected


def mapped(cells, entry, **tables):
    roles = resolve_roles(types={"x": "number"}, **{name: {"x": t} for name, t in tables.items()})
    mapping, schema = read_mapping({"x": entry}, roles), declared_schema(roles)
    features = encode(mapping.apply(pl.DataFrame({"x": cells})), schema)
    one_by_one = [RecordEncoder(schema)(mapping.apply_record({"X": cell})) for cell in cells]
    assert_array_equal(np.transpose(one_by_one), features)
    return features[0]


def test_codes_are_not_scaled():
    entry = {"unit": "thousands", "gaps": [-1], "values": {"-2": -999, "10+": 10_000}}
    cells = ["2", "-1.0", "-2", "-999", "10+", "n/a", None]
    assert_array_equal(
        mapped(cells, entry, special=[-999]), [2000, *[np.nan] * 3, 1e4, np.nan, np.nan]
    )


def test_a_percent_sign_does_not_divide_twice(tmp_path):
    (tmp_path / "x.csv").write_text("x;y\n7,5%;1\n7,5;1\n")
    cells = read_table(tmp_path / "x.csv")["x"].to_list()
    assert_array_equal(mapped(cells, {"unit": "percent"}), np.float32([0.075, 0.075]))


def test_columns_can_trade_names_or_give_way():
    mapping = read_mapping({"a": "b", "b": "a", "c": "d"}, Roles())
    row = {"a": 1, "b": 2, "c": 3, "d": 4}
    expected = {"a": 2, "b": 1, "c": 4}
    assert mapping.apply(pl.DataFrame([row])).to_dicts() == [expected]
    assert mapping.apply_record(row) == expected


def test_mapping_twice_is_refused():
    with pytest.raises(RingfenceError, match="mapped already"):
        SOUTH.apply(SOUTH.apply(OWN))
    with pytest.raises(RingfenceError, match="mapped already"):
        SOUTH.apply_record(AGREED.row(0, named=True))


@pytest.mark.parametrize(("unit", "size"), [("thousands", 1000), ("percent", 0.01)])
def test_converted_numbers_are_told_by_their_size_where_no_name_changes(unit, size):
    own = pl.DataFrame({"x": np.random.default_rng(0).uniform(5, 30, 100)})
    mapping = read_mapping({"x": {"unit": unit}}, Roles()).remembering(own)
    assert mapping.apply(own * 3).height == 100  # drift is no reason
    for converted in (own * size, own[:1] * size):
        with pytest.raises(RingfenceError, match="agreed unit already"):
            mapping.apply(converted)
    with pytest.raises(RingfenceError, match="agreed unit already"):
        mapping.apply_record({"x": 12 * size})


def test_one_huge_payment_is_still_scored():
    own = pl.DataFrame({"x": np.linspace(5, 30, 100)})
    mapping = read_mapping({"x": {"unit": "thousands"}}, Roles(amount="x")).remembering(own)
    assert mapping.apply_record({"x": 12_000}) == {"x": 12e6}


def test_unmapped_rows_are_told_by_the_agreed_range():
    with pytest.raises(RingfenceError, match=r"outside the agreed range.*--mapping"):
        encode(AGREED.with_columns(OWN["rate"]), declared_schema(ROLES))


def test_spreadsheet_dates_become_times():
    roles, own = Roles(time="day"), pl.DataFrame({"day": [45292 + 9.5 / 24, None]})
    mapping = read_mapping({"day": {"unit": "spreadsheet date"}}, roles)
    half_past_nine = np.datetime64("2024-01-01T09:30", "s").astype(float)
    assert_array_equal(encode_times(mapping.apply(own), roles), [half_past_nine, np.nan])
    assert mapping.apply_record(own.row(0, named=True))["day"].startswith("2024-01-01T09:30:00")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[income]\ncolum = "x"', "unknown field `colum`"),
        ('[income]\nunit = "USD"', "Cannot convert 'USD' to 'EUR'"),
        ('[income]\nunit = "thousnds"', "Cannot convert"),
        ('[income]\nunit = "months"', "Cannot convert"),
        ('[income]\nunit = "thousands"\ntimes = 2', "Keep one"),
        ("[income]\ntimes = 0", "other than 0"),
        ("[income]\ntimes = nan", "finite"),
        ("[income]\nvalues = { none = -999 }", "would count as a quantity"),
        ("[house]\ntimes = 2", "Only a number"),
        ('[house]\nvalues = { a = "Yes", A = "No" }', "two meanings"),
        ('[house]\nvalues = { a = "..." }', "no meaning yet"),
        ("[house]\n[House]", "Two columns"),
        ("[house", "not TOML"),
    ],
)
def test_a_faulty_mapping_is_named(text, message, tmp_path):
    (tmp_path / "south.toml").write_text(text)
    with pytest.raises(RingfenceError, match=rf"south\.toml.*{message}"):
        read_mapping(tmp_path / "south.toml", ROLES)


@pytest.mark.parametrize("code", ["-999", "-999.00", "-9.99E+02", "−999", "(999)", "999-"])
def test_a_code_is_known_however_the_number_is_written(code):
    mapping = read_mapping({"x": {"times": 10, "gaps": [-999]}}, Roles())
    frame = pl.DataFrame({"x": [code, "(5)", "1e2", None]})
    assert mapping.apply(frame)["x"].cast(pl.Float64).to_list() == [None, -50, 1000, None]
    assert [mapping.apply_record(row)["x"] for row in frame.to_dicts()] == [None, -50, 1000, None]
