"""Made-up loans in agreed terms, and the same loans as a bank with its own habits keeps them."""

import numpy as np
import polars as pl

CLASSES = ["normal", "special mention", "substandard", "doubtful", "loss"]
SCHEMA = """
label = "class"
positive = ["special mention", "substandard", "doubtful", "loss"]
id = "loan"
other_columns = "ignore"

[types]
income = "number"
rate = "number"
term = "number"
age = "number"
arrears = "number"
house = "category"

[values]
class = ["normal", "special mention", "substandard", "doubtful", "loss"]
house = ["Yes", "No"]
age = ["low", "medium", "high"]

[units]
income = "EUR"
rate = "fraction"
term = "months"

[ranges]
income = [1000, 2e6]
rate = [0, 0.5]

[intervals]
age = [30, 55]

[special]
arrears = [-999]

[gaps]
house = "No"
"""
MAPPING = """
loan = "Nr"

[class]
column = "Klasse"
values = { 1 = "normal", 2 = "special mention", 3 = "substandard", 4 = "doubtful", 5 = "loss" }

[income]
column = "Income (k)"
unit = "thousand EUR"
gaps = [-999]

[rate]
unit = "percent"

[term]
column = "Years"
unit = "years"

[arrears]
values = { never = -999 }

[house]
values = { Have = "Yes", "Have not" = "No" }
"""


def loans(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    never, house = rng.random(n_rows) < 0.3, rng.random(n_rows) < 0.5
    rate = rng.integers(20, 250, n_rows) / 1000
    income = rng.integers(100, 2000, n_rows) * 100.0
    log_odds = -1.5 + 12 * rate - income / 1e5 - 1.5 * never - house
    bad = rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))
    columns = {
        "loan": np.arange(n_rows) + 10_000 * seed,
        "income": pl.Series(income).set(pl.Series(rng.random(n_rows) < 0.1), None),
        "rate": rate,
        "term": rng.integers(1, 8, n_rows) * 12,
        "age": rng.integers(18, 80, n_rows),
        "arrears": np.where(never, -999, rng.integers(0, 60, n_rows)),
        "house": np.where(house, "Yes", "No"),
        "class": np.array(CLASSES)[bad * rng.integers(1, 5, n_rows)],
    }
    return pl.DataFrame(columns)


def as_the_bank_keeps(agreed):
    return agreed.select(
        pl.col("loan").alias("Nr"),
        (pl.col("income") / 1000).round(1).fill_null(-999).alias("Income (k)"),
        (pl.col("rate") * 100).round(1),
        (pl.col("term") // 12).alias("Years"),
        pl.col("age").alias("AGE"),
        pl.col("arrears").cast(pl.String).replace("-999", "never"),
        pl.col("house").replace({"Yes": "Have", "No": "have not"}),
        pl.col("class").replace_strict(CLASSES, [1, 2, 3, 4, 5]).alias("Klasse"),
        pl.lit("Kiel").alias("branch"),
    )


def write_files(folder):
    (folder / "ringfence.toml").write_text(SCHEMA)
    (folder / "south.toml").write_text(MAPPING)
    return folder / "ringfence.toml", folder / "south.toml"
