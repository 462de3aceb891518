"""The exported card gives the points that `score` does, in real databases and by hand."""

import csv
import math
import sqlite3
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from tables import dealt, payments
from typer.testing import CliRunner

import ringfence
from ringfence.cli import app
from ringfence.data.hashing import bucket
from ringfence.errors import RingfenceError

NUMBER, CATEGORY = '=cmd|"x" */ --; DROP TABLE applicants', "it's /* a \\ %s $1 :name"
VALUES = [
    *(
        "Own",
        "rent",
        "O'Brien",
        'say "hi"',
        "back\\slash",
        "two\nlines",
        "-- x",
        "=cmd|' /C calc'!A0",
    ),
    *("*/ 1; /*", "Straße", "ÉLAN", "Ünal’s", "Ιδιος", "自有", "5", "-2.5", "0", "@a"),
]
START = datetime(2024, 1, 1)


def loans(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x, kind, days = (
        rng.normal(size=n_rows),
        rng.integers(len(VALUES), size=n_rows),
        rng.random(n_rows),
    )
    coded, gap, owner = (rng.random(n_rows) < share for share in (0.08, 0.08, 0.5))
    odds = np.where(coded, 1.5, np.where(gap, -1, x)) + kind / 6 + 2 * days - owner - 3
    return pl.DataFrame(
        {
            NUMBER: np.where(coded, -999, np.where(gap, np.nan, x)),
            CATEGORY: pl.Series(VALUES).gather(kind),
            "opened": [START + timedelta(days=int(400 * day)) for day in days],
            "owner": owner,
            "bad": rng.logistic(size=n_rows) < odds,
        }
    )


def train(banks, **options):
    options = {"label": "bad", "exact": True, "compare": False} | options
    return ringfence.train(banks, model="scorecard", **options)


@pytest.fixture(scope="module")
def run():
    return train(dealt(loans(8000), 2))


@pytest.fixture(params=["sqlite", "postgresql"])
def sql_points(request, tmp_path):
    """From a model and rows to the points that its SQL gives them."""
    if request.param == "sqlite":
        connection, mark = sqlite3.connect(":memory:"), "?"
    else:
        address = request.getfixturevalue("postgres").new_database()
        import psycopg

        connection, mark = psycopg.connect(address), "%s"
    types = {pl.Float64: "DOUBLE PRECISION", pl.Float32: "REAL", pl.Int64: "BIGINT"}
    types |= {pl.String: "TEXT", pl.Boolean: "BOOLEAN", pl.Datetime: "TIMESTAMP"}

    def points(model, frame, table="applicants"):
        ringfence.export(model, tmp_path / "card.sql", table=table)
        rows = frame.with_row_index("n").cast({"n": pl.Int64})
        columns = (
            f"{quoted(name)} {types[kind.base_type()]}" for name, kind in rows.schema.items()
        )
        cursor = connection.cursor()
        cursor.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        cursor.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        if request.param == "sqlite":
            rows = rows.with_columns(pl.col(pl.Datetime).cast(pl.String))
        insert = f"INSERT INTO {quoted(table)} VALUES ({', '.join([mark] * rows.width)})"
        cursor.executemany(insert, rows.rows())
        found = cursor.execute((tmp_path / "card.sql").read_text(encoding="utf-8")).fetchall()
        return [row[-1] for row in sorted(found, key=lambda row: row[0])]

    yield points
    connection.close()


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def varying(name, values, like=None):
    like = loans(1) if like is None else like
    return like[[0] * len(values)].with_columns(pl.Series(name, values))


def steps_of(model, name):
    features = model.feature_names
    return next(c.points for c in model.card.characteristics if features[c.feature] == name)


def agree(sql_points, model, frame, **options):
    expected = model.score_table(frame)["points"].to_list()
    assert sql_points(model, frame, **options) == expected
    return expected


def test_ordinary_rows_of_the_shared_card_and_of_a_banks_own(run, sql_points):
    for model in (run.shared, run.models["bank-01"]):
        assert len(model.card.characteristics) == 4
        assert len(set(agree(sql_points, model, loans(300, 1), table='a "b"; --'))) > 50


def test_numbers_on_and_beside_every_edge(run, sql_points):
    steps, values = steps_of(run.shared, NUMBER), [None, math.nan, math.inf, -math.inf, 1e39, -0.0]
    for edge in (*steps.edges, *steps.singles):
        values += [float(edge), float(str(edge))]
        for neighbour in np.nextafter(edge, np.float32([-np.inf, np.inf])):
            halfway = (float(edge) + float(neighbour)) / 2
            values += [halfway, *np.nextafter(halfway, [-np.inf, np.inf]).tolist()]
    frame = varying(NUMBER, values)
    assert len(set(agree(sql_points, run.shared, frame))) == len(set(steps.levels)) > 7
    agree(sql_points, run.shared, frame.cast({NUMBER: pl.Float32}))
    agree(
        sql_points, run.shared, varying(NUMBER, ["0.5", " -999 ", "", "NaN", "n/a", "1e-1", None])
    )


@pytest.mark.parametrize("sql_points", ["sqlite"], indirect=True)
def test_text_that_only_ringfence_can_read_gets_no_points_rather_than_wrong_ones(run, sql_points):
    assert sql_points(run.shared, varying(NUMBER, ["1,234.5", "12%"])) == [None, None]
    assert sql_points(run.shared, varying("opened", ["Jan-2024", "45400"])) == [None, None]


def test_dates_on_and_beside_every_edge(run, sql_points):
    days = steps_of(run.shared, "opened").edges.tolist()
    seconds = (-86400, -85, -84.375, -84, 0, 1)  # float32 days are 168.75 seconds apart
    moments = [datetime(1970, 1, 1) + timedelta(day, s) for day in days for s in seconds]
    assert len(set(agree(sql_points, run.shared, varying("opened", [*moments, None])))) > 4
    zoned = [f"{m:%Y-%m-%dT%H:%M:%S}{zone}" for m in moments for zone in ("+02:00", "Z")]
    agree(sql_points, run.shared, varying("opened", [*zoned, "2024-06-01", ""]))
    short = [f"{m.year}/{m.month}/{m.day}{clock}" for m in moments for clock in ("", " 23:59")]
    agree(sql_points, run.shared, varying("opened", short))
    assert sql_points(run.shared, varying("opened", ["01/02/2024"])) == [None]


def test_categories_however_they_are_typed(run, sql_points):
    changes = (str.upper, str.lower, str.swapcase, " \t{}\u00a0\r\n".format)
    values = [change(value) for value in VALUES for change in changes]
    values += [
        "5.0",
        "5.",
        "-2.500",
        "-0",
        "-0.0",
        "50",
        ".5",
        "ｒｅｎｔ",
        "ünal's",
        "",
        " ",
        "NaN",
        None,
    ]
    assert len(set(agree(sql_points, run.shared, varying(CATEGORY, values)))) > 6
    agree(sql_points, run.shared, varying(CATEGORY, [5.0, -2.5, 7.0, None]))


def test_a_category_never_seen_even_if_its_hash_is_that_of_a_known_one(run, sql_points):
    known = {bucket(value) for value in VALUES}
    unseen = [f"{start}{n}" for start in ("New ", "新", "Ж😀") for n in range(400)]
    colliding = [value for value in unseen if bucket(value) in known]
    for model in (run.shared, run.models["bank-02"]):
        assert len(set(agree(sql_points, model, varying(CATEGORY, colliding + unseen[::40])))) > 4


SCHEMA = """
[values]
home = ["Yes", "No", "It's */ complicated"]
[intervals]
age = [30.1, 55]
[special]
arrears = [-7, 0]
age = [-1]
[gaps]
arrears = 3
home = "No"
"""
HOUSE = "Has\nhouse"
MAPPING = {
    "home": {"column": HOUSE, "values": {"Have": "Yes", "Lack": "No"}},
    "arrears": {"column": "Late", "times": 0.1, "values": {"never": 0, "-70": -7}, "gaps": [99]},
}


def test_declared_columns_and_a_banks_mapping(sql_points, tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "home": rng.choice(["Yes", "No", "It's */ complicated"], 6000),
            "age": rng.choice([-1, 20, 30.1, 40, 55, 70], 6000),
            "arrears": rng.choice([-7.0, *range(12)], 6000),
        }
    )
    risk = (
        pl.col("arrears").replace(-7, 14) / 4
        - pl.col("age") / 30
        + pl.col("home").str.len_chars().sqrt() / 2
    )
    frame = frame.with_columns(bad=risk - 2 > rng.logistic(size=6000))
    own = frame[3000:].select(
        "age",
        "bad",
        pl.col("home").replace({"Yes": "Have"}).alias(HOUSE),
        Late=pl.col("arrears") * 10,
    )
    (tmp_path / "r.toml").write_text(SCHEMA)
    found = train({"a": frame[:3000], "b": own}, config=tmp_path / "r.toml", mapping={"b": MAPPING})

    homes = [" YES", "no", "it's */ complicated", "tent", None, "HAVE", "Lack"]
    cells = {"age": [-1.0, 30.1, 30.09, 55, None, 18, 90.0], "home": homes}
    agreed = pl.DataFrame(cells).join(
        pl.DataFrame({"arrears": [-7.0, 0, 0.5, 3, 9, None]}), how="cross"
    )
    assert (
        len(set(agree(sql_points, found.shared, agreed.filter(pl.col("home").ne_missing("Lack")))))
        > 15
    )
    late = pl.DataFrame({"Late": ["-70", "Never", "0", "30", "99", "100", "59.9", None]})
    mapped = pl.DataFrame(cells).rename({"home": HOUSE}).join(late, how="cross")
    assert len(set(agree(sql_points, found.models["b"], mapped))) > 15
    codes = found.shared.score_table(varying("arrears", [-7.0, 0.0, None], frame))["points"]
    assert codes[0] < codes[2] < codes[1]


def sheet_of(model, path, **options):
    ringfence.export(model, path, **options)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def by_hand(sheet, row):
    """What a clerk would do with the printed card."""

    def fits(line, cell):
        if cell is None or cell != cell:
            return line["kind"] == "missing"
        if line["kind"] in ("special", "category"):
            return line["value"].removeprefix("'") == (
                cell if isinstance(cell, str) else f"{cell:g}"
            )
        read = datetime.fromisoformat if isinstance(cell, datetime) else float
        above = not line["from"] or cell >= read(line["from"])
        below = not line["below"] or cell < read(line["below"])
        return line["kind"] in ("range", "other") and above and below

    base, *lines = sheet
    columns = {
        line["column"]: [o for o in lines if o["column"] == line["column"]] for line in lines
    }
    chosen = [
        next(line for line in own if fits(line, row[name.removeprefix("'")]))
        for name, own in columns.items()
    ]
    return sum(int(line["points"]) for line in (base, *chosen))


def test_the_printed_points_add_up_to_the_score_with_gaps_and_codes(run, tmp_path):
    model, frame = run.models["bank-01"], loans(300, 2)
    sheet = sheet_of(model, tmp_path / "card.csv")
    assert frame[NUMBER].is_nan().any()
    assert [line["value"] for line in sheet if line["kind"] == "special"] == ["-999"]
    printed = [by_hand(sheet, row) for row in frame.iter_rows(named=True)]
    assert printed == model.score_table(frame)["points"].to_list()


def test_no_cell_of_the_sheet_is_a_formula(run, tmp_path):
    cells = {
        c for line in sheet_of(run.models["bank-01"], tmp_path / "c.csv") for c in line.values()
    }
    assert {"'" + NUMBER, "'@a", "'-- x", "two\nlines"} <= cells
    assert all(float(cell) < 0 for cell in cells if cell.startswith(("=", "+", "-", "@")))


def test_the_shared_card_holds_no_names_until_it_is_given_rows(run, tmp_path):
    assert b"Brien" not in run.shared.to_bytes()
    bare = sheet_of(run.shared, tmp_path / "card.csv")
    assert {
        (line["value"], bool(line["bucket"])) for line in bare if line["kind"] == "category"
    } == {("", True)}
    named = sheet_of(run.shared, tmp_path / "card.csv", names=loans(500))
    assert {line["value"].removeprefix("'") for line in named if line["bucket"]} == set(VALUES)


def test_the_command_writes_both_and_names_the_cut_off(run, tmp_path):
    run.shared.save(model := tmp_path / "shared.model")
    for name in ("card.csv", "card.sql"):
        result = CliRunner().invoke(app, ["export", str(model), "--out", str(tmp_path / name)])
        assert "R" in (tmp_path / name).read_text(encoding="utf-8")
    cut_off, frame = int(result.output.split("blocks at ")[1].split()[0]), loans(2000, 3)
    refused = run.shared.score_table(frame)["points"] <= cut_off
    assert refused.to_list() == run.shared.predict(frame).astype(bool).tolist()


def test_what_cannot_be_exported_is_refused(run, tmp_path):
    other = ringfence.train(payments(300), label="fraud", model="logistic", compare=False)
    with pytest.raises(RingfenceError, match="Train with --model scorecard"):
        ringfence.export(other.models["bank"], tmp_path / "card.sql")
    with pytest.raises(RingfenceError, match="End its name in"):
        ringfence.export(run.shared, tmp_path / "card.xlsx")
    with pytest.raises(RingfenceError, match="--table"):
        ringfence.export(run.shared, tmp_path / "card.sql", table="a\nb")
    with pytest.raises(RingfenceError, match="none of the card's category columns"):
        ringfence.export(run.shared, tmp_path / "card.csv", names=payments(10))
    assert not list(tmp_path.iterdir())
