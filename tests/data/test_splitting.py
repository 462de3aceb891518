import math

import numpy as np
import polars as pl
import pytest

from ringfence.data.formats.reading import read_table
from ringfence.data.roles import Roles
from ringfence.data.splitting import deal, split
from ringfence.errors import RingfenceError

ROLES = Roles(label="fraud")
N = 1000
TABLE = pl.DataFrame(
    {
        "n": np.arange(N),
        "day": np.random.default_rng(0).permutation(N) // 10,
        "card": np.random.default_rng(1).integers(90, size=N),
        "fraud": (np.arange(N) % 10 == 0).astype(int),
    }
)


@pytest.fixture
def source(tmp_path):
    pl.concat([TABLE, TABLE.head(7)]).write_parquet(tmp_path / "all.parquet")
    return tmp_path / "all.parquet"


@pytest.mark.parametrize("account", [None, "card"])
@pytest.mark.parametrize("options", [{}, {"by": "day"}, {"skew": 0.5}, {"skew": 1e-4}])
def test_each_row_goes_to_one_bank_in_order_and_no_bank_is_empty(account, options):
    roles = Roles(label="fraud", account=account)
    banks = deal(TABLE, 7, roles=roles, **options)
    assert list(banks) == [f"bank-0{k}" for k in range(1, 8)]
    assert pl.concat(banks.values()).sort("n").equals(TABLE)
    assert all(len(bank) and bank["n"].is_sorted() for bank in banks.values())
    assert banks["bank-01"].equals(deal(TABLE, 7, roles=roles, **options)["bank-01"])
    if together := options.get("by", account):
        assert sum(b[together].n_unique() for b in banks.values()) == TABLE[together].n_unique()
    if "skew" not in options:
        assert np.ptp([len(bank) for bank in banks.values()]) <= (10 if together else 1)


def test_a_small_alpha_makes_banks_unlike():
    def spread(skew):
        return np.std([b["fraud"].mean() for b in deal(TABLE, 5, roles=ROLES, skew=skew).values()])

    assert spread(0.1) > 3 * spread(1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banks": 0}, "number of banks"),
        ({"banks": 3, "by": "fraud"}, "2 values of 'fraud' to 3 banks"),
        ({"banks": 2, "by": "crad"}, "nearest is 'card'"),
        ({"banks": 2, "skew": math.nan}, "--skew"),
        ({"banks": 2, "skew": 1, "by": "card"}, "only one"),
        ({"banks": 2, "test": 1}, "--test"),
        ({"banks": 2, "test": 1e-9}, "no rows to test"),
        ({"banks": 2, "seed": -1}, "--seed"),
    ],
)
def test_impossible_splits_write_nothing(source, tmp_path, options, message):
    with pytest.raises(RingfenceError, match=message):
        split(source, tmp_path / "out", label=ROLES.label, **options)
    assert not (tmp_path / "out").exists()


def test_the_test_file_is_stratified_and_apart(source, tmp_path):
    result = split(source, tmp_path / "out", banks=4, label=ROLES.label, id="n")
    test = read_table(result.test)
    assert (result.duplicates, result.test_rows, test["fraud"].sum()) == (7, 200, 20)
    assert result.banks == {tmp_path / f"out/banks/bank-0{k}.parquet": 200 for k in range(1, 5)}
    assert pl.concat([test, *map(read_table, result.banks)]).sort("n").equals(TABLE)


def test_with_a_time_the_latest_rows_are_held_out(source, tmp_path):
    result = split(source, tmp_path, banks=2, time="day", id="n", test=0.203)
    assert read_table(result.test).equals(TABLE.filter(pl.col("day") >= 80))


def test_a_bank_file_keeps_what_only_the_whole_file_could_tell(tmp_path):
    (tmp_path / "all.csv").write_text("day;amount\n01/02/2024;1.234\n31/01/2024;0,5\n")
    result = split(tmp_path / "all.csv", tmp_path, banks=2, test=0)
    rows = sorted(read_table(path).row(0) for path in result.banks)
    assert rows == [("2024-01-31", "0.5"), ("2024-02-01", "1234")]


def test_a_new_split_replaces_only_the_earlier_one(source, tmp_path):
    out = tmp_path / "out"
    split(source, out, banks=5, label=ROLES.label)
    (out / "banks/bank-99.csv").write_text("mine")
    split(TABLE, out, banks=2, label=ROLES.label, test=0)
    assert sorted(path.name for path in out.rglob("[!.]*.*")) == [
        "bank-01.csv",
        "bank-02.csv",
        "bank-99.csv",
    ]


def test_neither_the_input_nor_a_file_of_the_users_is_overwritten(source, tmp_path):
    earlier = split(source, tmp_path, banks=2, label=ROLES.label)
    with pytest.raises(RingfenceError, match="its own input"):
        split(earlier.test, tmp_path, banks=2, label=ROLES.label, test=0)
    earlier.test.write_text("mine")
    with pytest.raises(RingfenceError, match=r"test\.parquet exists"):
        split(source, tmp_path, banks=3, label=ROLES.label)
    assert earlier.test.read_text() == "mine"
    assert set((tmp_path / "banks").iterdir()) == earlier.banks.keys()


def test_plain_rows_that_were_exported_twice_are_refused_and_look_alikes_are_not(tmp_path):
    plain = pl.DataFrame(np.random.default_rng(0).integers(4, size=(500, 4)))
    assert split(plain, tmp_path, banks=2).duplicates == 0
    twice = pl.concat([plain, plain]).sample(fraction=1, shuffle=True, seed=0)
    with pytest.raises(RingfenceError, match="Every row is there 2 times"):
        split(twice, tmp_path, banks=2)
    assert split(twice, tmp_path, banks=2, duplicates="keep").duplicates == 0
    assert split(pl.concat([plain.with_row_index()] * 2), tmp_path, banks=2, id="index").duplicates
