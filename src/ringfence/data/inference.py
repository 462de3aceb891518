"""Agreeing on one schema for all banks' tables.

The result depends only on counts summed over the banks, so it is the same however rows are dealt.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
import polars as pl

from ringfence.data.agreed.declarations import Declarations
from ringfence.data.cells import as_text, is_filled
from ringfence.data.clock import clock_features, finest_clock
from ringfence.data.columns import blaming, column, header
from ringfence.data.dates import looks_like_date
from ringfence.data.history import history_features
from ringfence.data.labels import encode_labels, require_known_classes, require_positives_occur
from ringfence.data.numerals import count_numbers, count_truths
from ringfence.data.roles import DECLARATIONS, Kind, Roles, fold
from ringfence.data.schema import Feature, Schema
from ringfence.data.serials import are_serial_dates, counts_from_zero
from ringfence.errors import RingfenceError

_SHARE_THAT_DECIDES = 0.75  # of a column's filled cells


def infer_schema(
    frames: Mapping[str, pl.DataFrame],
    roles: Roles,
    counts: Mapping[str, Counter[str]] | None = None,
) -> Schema:
    """The features of the banks' tables, sorted by folded name, then the clock's and history's.

    Where the frames are only samples, `counts` has `count_kinds` of all rows, by folded name.
    """
    if not frames:
        raise RingfenceError("There is nothing to train on. Give at least one bank's file.")
    for bank, frame in frames.items():
        with blaming(bank):
            _require_usable(frame, roles)
    require_positives_occur(frames.values(), roles)
    if roles.other_columns == "ignore":
        return _agreed_schema(frames, roles)
    roles = _with_clock_settled(frames.values(), _with_time_settled(frames.values(), roles))
    spellings = _spellings(frames.values())
    _require_named_columns_exist(frames, roles)

    declared, counts = Declarations(roles).kinds, counts or {}
    features = [
        feature
        for name in _feature_names(spellings, roles)
        if (
            feature := _feature(
                name, _columns_named(frames, name), declared.get(fold(name)), counts.get(fold(name))
            )
        )
    ]
    return _with_derived(features, spellings, roles)


def declared_schema(roles: Roles) -> Schema:
    """The schema that [types] and the roles spell out, with no look at anyone's rows."""
    kinds = Declarations(roles).kinds
    spellings = {fold(name): name for name in (*roles.columns().values(), *roles.declared())}
    features = [Feature(name=n, kind=kinds[fold(n)]) for n in _feature_names(spellings, roles)]
    return _with_derived(features, spellings, roles)


def _with_time_settled(frames: Iterable[pl.DataFrame], roles: Roles) -> Roles:
    """Note a time that counts from zero, or a few of its rows could later pass for dates."""
    if roles.time is None or roles.time_unit != 1 or Declarations(roles).get("types", roles.time):
        return roles
    if not any(counts_from_zero(column(frame, roles.time)) for frame in frames):
        return roles
    return msgspec.structs.replace(roles, types=roles.types | {roles.time: "number"})


def _with_clock_settled(frames: Iterable[pl.DataFrame], roles: Roles) -> Roles:
    if roles.time is None or roles.clock != "auto":
        return roles
    try:
        clock = finest_clock((column(frame, roles.time) for frame in frames), roles.time_unit)
    except RingfenceError:  # preparing the rows reports it, with the bank's name
        return roles
    return msgspec.structs.replace(roles, clock=clock)


def _agreed_schema(frames: Mapping[str, pl.DataFrame], roles: Roles) -> Schema:
    schema = declared_schema(roles)
    for name in roles.ignore:
        if fold(name) not in map(fold, roles.declared()):
            _require_somewhere(frames, name, " for --ignore")
    for bank, frame in frames.items():
        with blaming(bank):
            for name in (feature.name for feature in schema.features if feature.source == "column"):
                header(frame).find(name, ", which the schema lists (--mapping can rename yours)")
    return schema


def _with_derived(features: list[Feature], spellings: dict[str, str], roles: Roles) -> Schema:
    features = Declarations(roles).coded(features)
    features += clock_features(roles) + history_features(roles, spellings)
    if not features:
        raise RingfenceError(
            "No column is left to learn from: each is empty, ignored or has another role. "
            "Check the file's separator and --ignore."
        )
    return Schema(roles=_respelled(roles, spellings), features=tuple(features))


def _require_usable(frame: pl.DataFrame, roles: Roles) -> None:
    if frame.is_empty():
        raise RingfenceError("The file has no rows. Leave it out, or export it again.")
    for role, name in roles.columns().items():
        remedy = " (--mapping can rename yours)" * (roles.other_columns == "ignore")
        header(frame).find(name, f" for --{role}{remedy}")
    if roles.label is not None:
        encode_labels(frame, roles)
        require_known_classes(frame, roles)


def _require_named_columns_exist(frames: Mapping[str, pl.DataFrame], roles: Roles) -> None:
    """A column to ignore may be at one bank only. One that is nowhere is most likely a slip."""
    tables = ((f" for [{table}]", getattr(roles, table)) for table in DECLARATIONS)
    for purpose, names in ((" for --ignore", roles.ignore), *tables):
        for name in names:
            _require_somewhere(frames, name, purpose)


def _require_somewhere(frames: Mapping[str, pl.DataFrame], name: str, purpose: str) -> None:
    if not any(name in header(frame) for frame in frames.values()):
        header(next(iter(frames.values()))).find(name, purpose)


def _spellings(frames: Iterable[pl.DataFrame]) -> dict[str, str]:
    """Each folded name's commonest spelling. Ties go to mixed case, then to lower case."""
    counts = Counter(
        " ".join(name.replace("\ufeff", "").split()) for frame in frames for name in frame.columns
    )
    ranked = sorted(counts, key=lambda s: (counts[s], not s.isupper(), not s.islower(), s))
    return {fold(spelling): spelling for spelling in ranked}


def _feature_names(spellings: dict[str, str], roles: Roles) -> list[str]:
    taken = [name for role, name in roles.columns().items() if role != "amount"]
    left_out = {fold(name) for name in (*taken, *roles.ignore)}
    return [spellings[folded] for folded in sorted(spellings.keys() - left_out)]


def _columns_named(frames: Mapping[str, pl.DataFrame], name: str) -> list[pl.Series]:
    columns = []
    for bank, frame in frames.items():
        with blaming(bank):
            purpose = ", which another bank has (--ignore leaves it out, --mapping renames yours)"
            columns.append(column(frame, name, purpose))
    return columns


def _feature(
    name: str, columns: list[pl.Series], declared: Kind | None, counts: Counter[str] | None
) -> Feature | None:
    """None for a column that is empty at every bank, and so has nothing to teach."""
    if declared is not None:
        return Feature(name=name, kind=declared)
    counts = counts or sum(map(count_kinds, columns), Counter[str]())
    if not counts["filled"]:
        return None
    candidates: tuple[Kind, ...] = ("number", "date")
    enough = _SHARE_THAT_DECIDES * counts["filled"]
    kind: Kind = next((kind for kind in candidates if counts[kind] >= enough), "category")
    return Feature(name=name, kind=kind, truths=kind == "number" and counts["truth"] > 0)


def count_kinds(cells: pl.Series) -> Counter[str]:
    if cells.dtype in (pl.Date, pl.Datetime):
        return Counter(filled=cells.count(), date=cells.count())
    if are_serial_dates(cells):
        n_filled = int(is_filled(as_text(cells)).sum())
        return Counter(filled=n_filled, date=n_filled)
    numbers = cells.cast(pl.Float64, strict=False) if cells.dtype == pl.String else cells
    if numbers.dtype.is_numeric() and numbers.null_count() == cells.null_count():
        count = numbers.is_not_nan().sum() if numbers.dtype.is_float() else numbers.count()
        return Counter(filled=int(count), number=int(count))
    text = as_text(cells)
    text = text.filter(is_filled(text))
    dates = int(looks_like_date(text).sum())
    return Counter(
        filled=len(text), number=count_numbers(text), truth=count_truths(text), date=dates
    )


def _respelled(roles: Roles, spellings: dict[str, str]) -> Roles:
    """The roles with their columns spelled as the tables spell them."""
    columns = {role: spellings[fold(name)] for role, name in roles.columns().items()}
    return msgspec.structs.replace(roles, **columns)
