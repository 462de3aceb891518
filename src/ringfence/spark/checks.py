"""What no single block can tell about a table."""

from collections import Counter, defaultdict
from functools import partial

import polars as pl

from ringfence.data.agreed.declarations import codings
from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.agreed.strays import require_few_strays
from ringfence.data.cells import as_text
from ringfence.data.columns import column, header
from ringfence.data.dates import day_first_proofs, looks_like_date
from ringfence.data.labels import require_known_classes, require_positives_occur
from ringfence.data.numerals import Numerals
from ringfence.data.roles import Roles
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.spark.table import Table

# Each pair would be read in one way where both occur, and in another where only one does.
_CLASHES = (
    {"decimal commas", "numbers such as 1.234"},
    {"decimal commas", "numbers such as 1,234"},
    {"dates with the day first", "dates with the month first"},
    {"dates", "bare numbers as times"},
)


def require_no_graph(schema: Schema) -> None:
    if schema.relations is not None:
        raise RingfenceError(
            "In a graph, a row's neighbours may lie in any partition. Leave out --spark."
        )


def require_one_style(table: Table, schema: Schema) -> None:
    """Refuse numbers and dates in text whose meaning would depend on how the rows are cut up."""
    kinds: dict[str, str] = {
        c.column: c.kind for c in codings(schema) if c and c.kind != "category"
    }
    kinds |= {schema.roles.time: "time"} if schema.roles.time else {}
    _require_one_style(table, kinds)


def require_one_style_to_scale(table: Table, mapping: BankMapping) -> None:
    """Before a mapping is applied, as it reads the numbers that it scales block by block."""
    _require_one_style(table, {rule.own: "number" for rule in mapping.rules if rule.scales})


def _require_one_style(table: Table, kinds: dict[str, str]) -> None:
    present = {name: kind for name, kind in kinds.items() if name in header(table.columns)}
    texts = {n: kind for n, kind in present.items() if column(table.columns, n).dtype == pl.String}
    styles: dict[str, set[str]] = defaultdict(set)
    for found in table.each(partial(_styles, kinds=texts)) if texts else ():
        for name, seen in found.items():
            styles[name] |= seen
            if clash := next((pair for pair in _CLASHES if pair <= styles[name]), None):
                raise RingfenceError(
                    f"Column '{name}' has {' and '.join(sorted(clash))}, which Spark's partitions "
                    "could read in different ways. Write it all in one plain way."
                )


def _styles(frame: pl.DataFrame, kinds: dict[str, str]) -> dict[str, set[str]]:
    return {
        name: _of_numbers(column(frame, name))
        if kind == "number"
        else _of_dates(as_text(column(frame, name)), is_time=kind == "time")
        for name, kind in kinds.items()
    }


def _of_numbers(cells: pl.Series) -> set[str]:
    # Only these cells can prove a decimal comma, or be ambiguous.
    telling = cells.filter(cells.str.contains(r"[,，]|[.．][0-9０-９]{3}(?:[^0-9]|$)"))
    numerals = Numerals(as_text(telling))
    found = {
        "decimal commas": "," in numerals.marks(),
        "numbers such as 1.234": numerals.ambiguous(".").any(),
        "numbers such as 1,234": numerals.ambiguous(",").any(),
    }
    return {style for style, occurs in found.items() if occurs}


def _of_dates(text: pl.Series, *, is_time: bool) -> set[str]:
    proofs = day_first_proofs(text.filter(~text.str.contains("^[0-9]{4}")))
    found = {
        "dates with the day first": True in proofs,
        "dates with the month first": False in proofs,
        "dates": looks_like_date(text.drop_nulls().head(100)).any(),
        "bare numbers as times": is_time and text.cast(pl.Float64, strict=False).is_finite().any(),
    }
    return {style for style, occurs in found.items() if occurs}


def stray_notes(table: Table, roles: Roles, most_share: float) -> list[str]:
    """Count the cells that the agreed schema does not allow. A block with too many is refused."""

    def count(frame: pl.DataFrame) -> Counter[tuple[str, str]]:
        found = require_few_strays(frame, roles, most_share)
        return Counter({(strays.marked.name, strays.what): strays.n_cells for strays in found})

    counts = sum(table.each(count) if roles.values or roles.ranges else (), Counter[tuple]())
    return [f"{n:,} cells of '{name}' {what}." for (name, what), n in counts.items()]


def misfit_notes(table: Table, roles: Roles) -> list[str]:
    """`workflows.vetting.misfit_notes`, for a table on the workers."""
    notes = stray_notes(table, roles, most_share=1.0)
    labels = table.each(lambda frame: column(frame, roles.label or "").unique().to_frame())
    for check in (
        lambda: table.each(partial(require_known_classes, roles=roles)),
        lambda: require_positives_occur(labels, roles),
    ):
        try:
            check()
        except RingfenceError as error:
            notes.append(str(error))
    return notes
