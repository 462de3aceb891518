import math

import pytest

from ringfence.data.roles import Roles, parse_duration, resolve_roles
from ringfence.errors import RingfenceError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("7d", 604800), ("1.5 Hours", 5400), ("90", 90), (90, 90), ("1ms", 0.001), ("0d", 0)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "d", "-1d", "nan", "inf", "7 years", math.nan, True])
def test_other_text_is_no_duration(text):
    with pytest.raises(RingfenceError, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": "y", "id": " Y"}, "both --label and --id"),
        ({"label": "y", "ignore": ("y",)}, "both --ignore and --label"),
        ({"label": " "}, "--label is empty"),
        ({"label_delay": -1}, "--label-delay"),
        ({"label_delay": math.nan}, "--label-delay"),
        ({"time_unit": 0}, "time_unit"),
        ({"types": {"zip": "text"}}, "number, category or date"),
    ],
)
def test_contradictory_roles_are_refused(fields, message):
    with pytest.raises(RingfenceError, match=message):
        Roles(**fields)


@pytest.mark.parametrize(
    ("given", "expected"),
    [("A, B,", ("A", "B")), (["A,B", 2], ("A,B", "2")), (2, ("2",)), (0, ("0",))],
)
def test_positive_takes_what_a_person_passes(given, expected):
    assert resolve_roles(None, positive=given).positive == expected


def test_options_win_over_the_file(tmp_path):
    path = tmp_path / "ringfence.toml"
    text = 'label = "y"\nid = "n"\nlabel-delay = "7d"\ntime_unit = "1d"\n[types]\nzip = "category"'
    path.write_text(text, encoding="utf-8-sig")
    assert resolve_roles(path).label == "y"
    assert resolve_roles(path, label="z", id=None) == Roles(
        label="z", id="n", label_delay=604800, time_unit=86400, types={"zip": "category"}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [('lable = "y"', "no setting 'lable'"), ("label = y", "not TOML"), ("label = [1]", "plain")],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(RingfenceError, match=rf"job\.toml.*{message}"):
        resolve_roles(tmp_path / "job.toml")
