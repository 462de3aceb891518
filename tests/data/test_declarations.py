import itertools
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from unlike_banks import CLASSES

from ringfence.data.agreed.declarations import level_names
from ringfence.data.encoding import RecordEncoder, encode
from ringfence.data.inference import declared_schema, infer_schema
from ringfence.data.labels import encode_labels
from ringfence.data.preparation import prepare
from ringfence.data.roles import Roles, resolve_roles
from ringfence.errors import RingfenceError

BAD = tuple(CLASSES[1:])


def coded(cells, **tables):
    """Each feature's values, by name where they have one. One record must give the same."""
    schema = declared_schema(resolve_roles(**{name: {"x": t} for name, t in tables.items()}))
    features = encode(pl.DataFrame({"X": cells}), schema)
    one_by_one = [RecordEncoder(schema)({"x": cell}) for cell in cells]
    assert_array_equal(np.transpose(one_by_one), features)
    return [
        [None if np.isnan(value) else names.get(value, value) for value in row.tolist()]
        for row, names in zip(features, level_names(schema), strict=True)
    ]


def test_intervals_are_those_of_pandas():
    ages = [*np.random.default_rng(0).integers(0, 60, 200) / 10, 0.1, 3.3]
    names = ["low", "medium", "high"]
    expected = pd.cut(ages, [-np.inf, 0.1, 3.3, np.inf], right=False, labels=names)
    assert coded(ages, intervals=[0.1, 3.3], values=names) == [list(expected)]


def test_intervals_keep_gaps_and_codes_apart():
    assert coded([1, 30, 99, None, -999], intervals=[30, 55], special=[-999]) == [
        ["below 30", "30 to below 55", "55 and above", None, "-999"]
    ]


def test_a_special_code_is_a_level_and_no_quantity():
    assert coded([7, -999, None], special=[-999], gaps=0) == [
        [7, None, 0],
        ["none", "-999", "none"],
    ]


def test_an_undeclared_value_is_a_gap_whatever_its_hash():
    cells = [" YES", "no", "maybe", "n/a", None]
    assert coded(cells, values=["Yes", "No"]) == [["Yes", "No", None, None, None]]
    assert coded(cells, values=["Yes", "No"], gaps="no") == [["Yes", "No", "No", "No", "No"]]


def test_values_with_one_hash_stay_apart():
    words = (f"v{n}" for n in itertools.count())
    *twins, stranger = itertools.islice(
        (w for w in words if zlib.crc32(w.encode()) % 1024 == 1023), 4
    )
    assert coded([*twins, stranger], values=twins) == [[*twins, None]]


def test_in_percent_the_sign_changes_nothing():
    assert coded(["7", "7%", "7 %"], units="percent") == [[7, 7, 7]]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"values": ["a", "A"]}, "listed twice"),
        ({"values": ["a", ""]}, "none can be empty"),
        ({"values": list(range(1025))}, "1,024 declared levels"),
        ({"values": ["a"], "gaps": "b"}, "not one of its values"),
        ({"types": "number", "gaps": "median"}, "not one of its values"),
        ({"types": "category", "ranges": [0, 1]}, "is for numbers"),
        ({"ranges": [1, 0]}, "least value first"),
        ({"ranges": [1]}, r"under \[ranges\]"),
        ({"intervals": [2, 1]}, "rising order"),
        ({"intervals": [float("nan")]}, "finite"),
        ({"intervals": [1], "values": ["a"]}, "one more than cut points"),
    ],
)
def test_contradictions_are_refused(tables, message):
    with pytest.raises(RingfenceError, match=message):
        coded([1], **tables)


def test_a_declared_schema_leaves_other_columns_alone():
    roles = Roles(label="y", types={"x": "number"}, other_columns="ignore")
    frame = pl.DataFrame({"y": [0, 1], "x": [1, 2]})
    banks = {"north": frame, "south": frame.with_columns(extra=1)}
    assert infer_schema(banks, roles) == declared_schema(roles)
    with pytest.raises(RingfenceError, match="south: There is no column 'x'"):
        infer_schema(banks | {"south": frame.drop("x")}, roles)


def classes(*banks, positive=BAD, **more):
    roles = Roles(label="y", positive=positive, **more)
    frames = {f"b{k}": pl.DataFrame({"y": cells, "x": 1}) for k, cells in enumerate(banks)}
    infer_schema(frames, roles)
    return [encode_labels(frame, roles).tolist() for frame in frames.values()]


def test_a_loan_class_may_be_absent_or_in_other_letters():
    assert classes(CLASSES, ["NORMAL", "Special Mention ", None]) == [[0, 1, 1, 1, 1], [0, 1, -1]]
    assert classes(["Normal", "doubtful"], ["normal"]) == [[0, 1], [0]]
    assert classes(CLASSES, positive=("Substandard", "DOUBTFUL", "Loss")) == [[0, 0, 1, 1, 1]]


@pytest.mark.parametrize("slip", ["sub-standard", "special_mention", "doubtfull", "lost", "los"])
def test_a_misspelt_class_in_the_rows_is_never_a_good_loan(slip):
    with pytest.raises(RingfenceError, match=r"b1: The label in row 2 .* is nearly") as refusal:
        classes(CLASSES, ["normal", slip])
    assert f"'{slip}'" not in str(refusal.value)


@pytest.mark.parametrize("more", [{}, {"values": {"y": tuple(CLASSES)}}])
@pytest.mark.parametrize("present", [CLASSES, ["normal", "loss"]])
def test_a_misspelt_class_in_the_option_is_refused(more, present):
    with pytest.raises(RingfenceError, match="doubtfull"):
        classes(present, positive=("doubtfull", "loss"), **more)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("no default", "default"),
        ("Category A", "Category B"),
        ("Late (16-30 days)", "Late (31-120 days)"),
        ("performing", "nonperforming"),
        ("class_0", "class_1"),
        ("BBB+", "BBB-"),
        ("loan paid", "loan unpaid"),
        ("is not fraudulent", "is fraudulent"),
    ],
)
def test_classes_that_look_alike_are_no_slips(good, bad):
    assert classes([good, bad], positive=(bad,)) == [[0, 1]]


def test_declared_classes_are_the_only_ones():
    declared = {"values": {"y": ("ok", "late", "gone")}, "positive": ("late", "gone")}
    assert classes(["ok", "late"], **declared) == [[0, 1]]
    with pytest.raises(RingfenceError, match="none of its declared values"):
        classes(["ok", "late", "other"], **declared)
    # A bank at its own host does not refuse, and must not learn from that row either.
    schema = declared_schema(Roles(label="y", types={"x": "number"}, **declared))
    assert prepare(pl.DataFrame({"y": ["ok", "other"], "x": 1}), schema)[1].unlabelled == 1


@pytest.mark.parametrize("cells", [["late"], ["other"]])
def test_a_refusal_does_not_tell_whether_a_bank_has_a_declared_class(cells):
    with pytest.raises(RingfenceError, match="declared values are not 0/1"):
        encode_labels(pl.DataFrame({"y": cells}), Roles(label="y", values={"y": ("late",)}))
