"""Writing a scorecard as CSV or as SQL."""

from pathlib import Path

from ringfence.data.columns import header
from ringfence.data.formats.reading import as_frame
from ringfence.data.formats.writing import write_table
from ringfence.errors import RingfenceError
from ringfence.files import replacing
from ringfence.models.model import Model, Table
from ringfence.models.scorecard.card import Card, Names
from ringfence.models.scorecard.names import category_names, named
from ringfence.models.scorecard.sections import sections
from ringfence.models.scorecard.sheet import sheet
from ringfence.models.scorecard.sql import to_sql

ENDINGS = (".csv", ".sql")
TABLE = "applicants"


def export_card(model: Model, path: Path, names: "Table | None", table: str) -> None:
    if (card := model.card) is None:
        raise RingfenceError(
            f"Only a scorecard can be written as {path.suffix}, and this is a {model.record.kind} "
            "model. Train with --model scorecard, or export trees as .json."
        )
    if not table.strip() or not table.isprintable():
        raise RingfenceError(f"--table must name a table or a view, not {table!r}.")
    if names is not None:
        card = named(card, _names_in(names, model, card))
    if path.suffix.lower() == ".csv":
        write_table(sheet(card, model.schema), path, spreadsheet_safe=True)
        return
    title = f"Ringfence scorecard {model.version}, for SQLite and PostgreSQL."
    text = to_sql(card, sections(card, model.schema), model.mapping, table, title)
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def _names_in(rows: Table, model: Model, card: Card) -> dict[int, Names]:
    frame = model.mapping.apply(as_frame(rows))
    hashed = [each.coding.column for each in sections(card, model.schema) if each.is_hashed]
    if hashed and not any(name in header(frame) for name in hashed):
        raise RingfenceError(
            f"--names has none of the card's category columns, such as '{hashed[0]}'. Give a file "
            "of rows that the model could score."
        )
    return category_names(frame, model.schema)
