"""Writing a model for other programs, in the format that the file's ending says."""

from os import PathLike
from pathlib import Path

from ringfence.errors import RingfenceError
from ringfence.models import export as xgboost_json
from ringfence.models.model import Model, Table
from ringfence.models.scorecard.export import ENDINGS, TABLE, export_card


def export(
    model: Model, path: str | PathLike[str], *, names: "Table | None" = None, table: str = TABLE
) -> None:
    """Trees as XGBoost's `.json`, or a scorecard as `.csv` or `.sql`.

    `names` is a table of rows whose values name a card's categories. The SQL reads from `table`.
    """
    if (ending := Path(path).suffix.lower()) in ENDINGS:
        export_card(model, Path(path), names, table)
    elif ending != ".json":
        raise RingfenceError(
            f"Cannot tell how to write {path}. End its name in .json for trees, or in .csv or "
            ".sql for a scorecard."
        )
    elif names is not None or table != TABLE:
        raise RingfenceError("--names and --table are for a scorecard's .csv or .sql. Drop them.")
    else:
        xgboost_json.export(model, path)
