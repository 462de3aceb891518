import math
import zlib
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ringfence.data.encoding import RecordEncoder, encode, encode_labels, encode_times, identities
from ringfence.data.hashing import identity
from ringfence.data.inference import infer_schema
from ringfence.data.roles import Roles
from ringfence.data.schema import CATEGORY_BUCKETS, Feature, Schema
from ringfence.errors import RingfenceError

TEXT = st.text("aA05.-ßİΣé ’\u00a0\x1c\0", max_size=5)
MOMENTS = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1))
NUMBER_TEXT = st.floats().map(str) | st.sampled_from(["n/a", "", " 5 ", "TRUE", "$1,200.5", "1,5"])


def schema_of(kind):
    return Schema(roles=Roles(), features=(Feature(name="x", kind=kind),))


def encoded(cells, kind):
    return encode(pl.DataFrame({"X ": cells}), schema_of(kind))[0]


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("number", st.floats()),
        ("number", st.integers(-(2**63), 2**63 - 1)),
        ("number", st.booleans()),
        ("number", NUMBER_TEXT),
        ("category", TEXT),
        ("category", st.floats()),
        ("category", st.integers(-9, 2**62)),
        ("category", st.booleans()),
        ("date", MOMENTS),
        ("date", MOMENTS.map(datetime.isoformat)),
        ("date", MOMENTS.map(lambda moment: f"{moment:%d %b %Y %I:%M %p}")),
    ],
)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_cell_is_the_same_bits_in_a_batch_alone_and_in_a_record(kind, cell, data):
    cells = data.draw(st.lists(st.none() | cell, min_size=1, max_size=4))
    from_records = np.concatenate([RecordEncoder(schema_of(kind))({"X": c}) for c in cells])
    alone = np.concatenate([encoded([c], kind) for c in cells])
    batch = encoded(cells * 600, kind)[: len(cells)]
    assert from_records.tobytes() == alone.tobytes() == batch.tobytes()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(TEXT, max_size=8))
def test_columns_of_many_values_hash_as_single_values_do(cells):
    many = cells + [f"Shop {number}" for number in range(600)]
    assert_array_equal(encoded(many, "category")[: len(cells)], encoded(cells, "category"))
    assert identities(pl.Series(cells, dtype=pl.String)).tolist() == list(map(identity, cells))


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        ([5, 5.0, "5", " 5.00"], "5"),
        ([True, "TRUE"], "true"),
        ([" Straße", "STRASSE"], "strasse"),
        ([-0.0, 0], "0"),
        (["007"], "007"),
    ],
)
def test_a_category_is_the_crc_of_its_folded_text(cells, text):
    for cell in cells:
        assert encoded([cell], "category") == zlib.crc32(text.encode()) % CATEGORY_BUCKETS


def test_identities_are_fnv_then_splitmix():
    state = 0xAF63DC4C8601EC8C + 0x9E3779B97F4A7C15  # the published FNV-1a of "a"
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state %= 2**64
        state = (state ^ (state >> shift)) * factor
    assert identities(pl.Series([" A", None, ""])).tolist() == [state, 0, 0]
    assert identities(pl.Series([5])) == identities(pl.Series([5.0])) == identity("5")


def test_numbers_out_of_range_are_gaps_and_zero_has_no_sign():
    values = encoded([math.inf, -1e39, -0.0, -1e-60, 3e38], "number")
    assert values.tobytes() == np.array([np.nan, np.nan, 0, 0, 3e38], np.float32).tobytes()


def test_a_frame_in_chunks_encodes_as_numpy_casts():
    numbers = np.random.default_rng(0).normal(size=30_000)
    parts = [pl.DataFrame({"x": part}) for part in np.split(numbers, 3)]
    features = encode(pl.concat(parts, rechunk=False), schema_of("number"))
    assert_array_equal(features, numbers.astype(np.float32)[None], strict=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5", "1.234"], [1.234, 0.5, 1234]),
        (["1 234,5", "1'234.5", "12,34,567", "CHF 5", "5 zł"], [1234.5, 1234.5, 1234567, 5, 5]),
        (["12.5%", "−3", "(4)", "5-", "-$6", "１２"], [0.125, -3, -4, -5, -6, 12]),
        (["1", "2", "about 5", "1,2,3"], [1, 2, np.nan, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert_array_equal(encoded(cells, "number"), np.float32(expected))


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        (["5", "1,234"], "number", "row 2 .* ambiguous"),
        (["SECRET", "SECRET", "5"], "number", "should hold numbers"),
        ([date(2024, 1, 1)], "number", "should hold numbers"),
        ([5, 6], "date", "should hold dates"),
        (["01/01/2024", "01/02/2024"], "date", "row 2 .* day or month"),
        (["13/01/2024", "01/13/2024"], "date", "day first and .* month first"),
    ],
)
def test_unclear_columns_are_refused(cells, kind, message):
    with pytest.raises(RingfenceError, match=message) as raised:
        encoded(cells, kind)
    assert "SECRET" not in str(raised.value)


def test_a_missing_feature_is_an_error_in_a_frame_and_a_gap_in_a_record():
    with pytest.raises(RingfenceError, match="no column 'x', which the model needs"):
        encode(pl.DataFrame({"y": [1]}), schema_of("number"))
    assert np.isnan(RecordEncoder(schema_of("number"))({"y": [1]})).all()


@pytest.mark.parametrize("kind", ["number", "category", "date"])
def test_no_rows_give_no_features(kind):
    assert encoded(pl.Series([], dtype=pl.String), kind).shape == (0,)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("number", "SECRET"),
        ("number", ["SECRET"]),
        ("number", "1,234"),
        ("number", "5\ud800"),
        ("category", {"SECRET": 1}),
        ("category", "\ud800"),
        ("date", "01/02/2024"),
        ("date", 5),
    ],
    ids=ascii,
)
def test_a_wrong_type_names_the_field_and_not_the_value(kind, value):
    with pytest.raises(RingfenceError, match=r"^Field 'X' must be [\w ]+, or null\.$") as raised:
        RecordEncoder(schema_of(kind))({"X": value})
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31T21:05:00",
        "2024-01-31 21:05",
        "2024-01-31T21:05:00.000000000Z",
        "2024-01-31T23:05:00+02:00",
        "2024-01-31 16:05:00 -0500",
        "20240131T210500Z",
        "2024/1/31 21:05",
        "31.01.2024 21:05:00",
        "31/01/2024 21:05",
        "1/31/24 9:05 PM",
        "Wed, 31 Jan 2024 21:05:00 GMT",
        "January 31st, 2024 at 9:05pm",
        "31JAN2024:21:05:00",
        datetime(2024, 1, 31, 22, 5, tzinfo=timezone(timedelta(hours=1))),
    ],
    ids=str,
)
def test_times_in_any_spelling(spelling):
    frame, roles = pl.DataFrame({"t": [spelling, None]}), Roles(time="t")
    expected = datetime(2024, 1, 31, 21, 5, tzinfo=UTC)
    assert_array_equal(encode_times(frame, roles), [expected.timestamp(), np.nan])
    schema = infer_schema({"bank": frame}, roles)
    assert_array_equal(encode(frame, schema).T, [[21, expected.weekday()], [np.nan] * 2])
    assert_array_equal(RecordEncoder(schema)({"T": spelling}), [21, expected.weekday()])


@pytest.mark.parametrize("cells", [[1, 2.5, None], ["1", "2.5", "n/a"]])
def test_numeric_times_count_the_unit(cells):
    frame = pl.DataFrame({"t": cells}, strict=False)
    assert_array_equal(encode_times(frame, Roles(time="t", time_unit=60)), [60, 150, np.nan])


@pytest.mark.parametrize("cell", ["soon", "2024-02-30", "5"])
def test_an_unreadable_time_names_its_row(cell):
    with pytest.raises(RingfenceError, match="row 2 of column 't'"):
        encode_times(pl.DataFrame({"t": ["2024-01-01", cell]}), Roles(time="t"))


@pytest.mark.parametrize(
    ("cells", "positive"),
    [
        ([1, 0, None], ()),
        ([1.0, -1.0, math.nan], ()),
        ([True, False, None], ()),
        ([" YES", "n", ""], ()),
        (["1.0", "False", "NA"], ()),
        (["Charged Off", "Paid", " "], ("charged off", "Late")),
        ([2.0, 1.0, None], ("2",)),
    ],
)
def test_labels(cells, positive):
    labels = encode_labels(pl.DataFrame({"Y": cells}), Roles(label="y", positive=positive))
    assert_array_equal(labels, np.int8([1, 0, -1]), strict=True)


@pytest.mark.parametrize("cells", [[1, 2], ["good", "bad"], [0.5], [-1, 0, 1]])
def test_other_labels_ask_for_positive(cells):
    with pytest.raises(RingfenceError, match="--positive"):
        encode_labels(pl.DataFrame({"y": cells}), Roles(label="y"))
