from datetime import datetime

import msgspec
import numpy as np
import polars as pl
import pytest

from ringfence.data.history import NAMES
from ringfence.data.inference import infer_schema
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

ROLES = Roles(label="fraud")


def kinds(frames, roles=ROLES):
    return {feature.name: feature.kind for feature in infer_schema(frames, roles).features}


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "n/a", "#DIV/0!", "about 5", "7", "8"], "number"),
        (["Missing"] * 9 + ["3"], "number"),
        (["$1,200.50", "12%", "(3)"], "number"),
        (["true", "False"], "number"),
        (["36 months", "60 months"], "category"),
        (["1", "2", "A", "B"], "category"),
        (["20-45-67", "30-11-02"], "category"),
        (["2018/12/1", "Dec-2018", "01/02/2024", ""], "date"),
        ([None, " ", "n/a"], None),
    ],
)
def test_kinds(cells, kind):
    frame = pl.DataFrame({"x": cells}).with_columns(other=1, fraud=0)
    assert kinds({"bank": frame}).get("x") == kind


@pytest.mark.parametrize("seed", range(5))
def test_the_schema_does_not_depend_on_the_deal(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "Nearly": rng.choice(["1", "2", "3", "x"], 40),
            "amount": rng.normal(size=40),
            "Rare": [None] * 39 + ["SECRET"],
            "fraud": rng.integers(2, size=40),
        }
    )
    banks = {str(k): frame[part] for k, part in enumerate(np.array_split(rng.permutation(40), 8))}
    banks["0"] = banks["0"].select(reversed(frame.columns)).rename(lambda name: f" {name.upper()}")
    schema = infer_schema(banks, Roles(label="FRAUD"))
    assert schema == infer_schema({"all": frame}, ROLES)
    assert b"secret" not in msgspec.json.encode(schema).lower()


def test_roles_decide_what_is_a_feature():
    frame = pl.DataFrame({name: [1] for name in ("n", "t", "Sum", "a", "c", "x", "zip", "fraud")})
    columns = {"id": "n", "time": "t", "amount": "sum", "account": "a", "counterparty": "c"}
    roles = Roles(label="fraud", ignore=("X",), types={"ZIP": "category"}, **columns)
    assert list(kinds({"north": frame, "south": frame.drop("x")}, roles).items()) == [
        ("Sum", "number"),
        ("zip", "category"),
        ("hour of day", "number"),
        ("day of week", "number"),
        *((name, "number") for name in NAMES),
    ]


@pytest.mark.parametrize(
    ("times", "clock", "parts"),
    [
        (["2018/1/1", "2018/2/1", "2018/3/1"], "auto", []),
        (["2018-01-31", "2018-02-28", "2018-03-31"], "auto", []),
        (["2018-01-01", "2018-01-02"], "auto", ["day of week"]),
        (["2018-01-01"] * 500 + ["2018-02-01 09:30"], "auto", ["hour of day", "day of week"]),
        ([datetime(2018, 1, 1, 9, 30)], "none", []),
    ],
)
def test_the_clock_gives_only_what_the_times_hold(times, clock, parts):
    frame = pl.DataFrame({"t": times}).with_columns(x=1, fraud=0)
    assert list(kinds({"a": frame}, Roles(label="fraud", time="t", clock=clock))) == ["x", *parts]


GOOD = pl.DataFrame({"amount": [1, 2], "fraud": [0, 1]})


@pytest.mark.parametrize(
    ("south", "roles", "message"),
    [
        (GOOD.clear(), ROLES, "south: The file has no rows"),
        (GOOD.rename({"fraud": "frauds"}), ROLES, "south: .*'fraud' for --label.*'frauds'"),
        (GOOD.rename({"amount": "amounts"}), ROLES, "south: .*'amount'.*nearest is 'amounts'"),
        (GOOD.with_columns(extra=1), ROLES, "north: There is no column 'extra'"),
        (GOOD.with_columns(fraud=2), ROLES, "south: .*row 1 of column 'fraud'.*--positive"),
        (GOOD.with_columns(amount=[1]), ROLES, "'amount' holds lists"),
        (GOOD, Roles(label="fraud", positive=("1", "bad")), "No row has 'bad'"),
        (GOOD, Roles(label="fraud", ignore=("amuont",)), "for --ignore.*'amount'"),
        (GOOD, Roles(label="fraud", ignore=("amount",)), "No column is left"),
    ],
)
def test_mistakes_name_the_bank_and_the_column(south, roles, message):
    with pytest.raises(RingfenceError, match=message):
        infer_schema({"north": GOOD, "south": south}, roles)


def test_a_bank_with_no_positives_is_fine():
    frames = {"north": GOOD, "south": GOOD.with_columns(fraud=0)}
    assert kinds(frames, Roles(label="fraud", positive=("1",))) == {"amount": "number"}
