"""The tables as they are today. A change here needs a migration; a test compares the two.

`decisions` and `events` share one gapless sequence, `seq`, and one chain of seals. Nothing in them
is ever changed but a decision's `status`, which repeats its latest label so that it can be indexed.
Times are microseconds since 1970, and never run backwards along the sequence.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

metadata = MetaData()

# Only a key declared INTEGER orders a SQLite table's own storage. It has 64 bits there.
_Seq = BigInteger().with_variant(Integer(), "sqlite")


def _searchable(column: str) -> Index:
    filled = text(f"{column} IS NOT NULL")
    name = f"decisions_by_{column}"
    return Index(name, column, "seq", sqlite_where=filled, postgresql_where=filled)


decisions = Table(
    "decisions",
    metadata,
    Column("seq", _Seq, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("id", Text, nullable=False),
    Column("actor", Text, nullable=False),  # the name of the key that asked
    Column("release", BigInteger, nullable=False),  # the event that names its model and engines
    Column("risk", SmallInteger, nullable=False),
    Column("action", Text, nullable=False),
    Column("decided_by", Text),
    Column("shadow_risk", SmallInteger),
    Column("status", Text),  # open, fraud or genuine; null while approved and unlabelled
    Column("bank", Text),
    Column("account", Text),
    Column("counterparty", Text),
    Column("amount", Double),
    Column("inputs", Text, nullable=False),  # JSON, with tokens for card numbers
    Column("cards", LargeBinary),  # the fields that held card numbers: JSON, encrypted
    Column("history", LargeBinary, nullable=False),  # little-endian float32, named by the release
    Column("answer", LargeBinary, nullable=False),  # JSON in a Zstandard frame
    Column("seal", LargeBinary, nullable=False),
    Index("decisions_by_id", "id", unique=True),
    Index("decisions_by_time", "at", "seq"),
    *map(_searchable, ("account", "counterparty", "status", "bank", "action")),
)

events = Table(
    "events",
    metadata,
    Column("seq", _Seq, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),  # label, release or key
    Column("actor", Text, nullable=False),
    Column("decision", BigInteger),  # the `seq` that a label is about
    Column("body", Text, nullable=False),  # JSON
    Column("seal", LargeBinary, nullable=False),
    Index("events_by_kind", "kind", "seq"),
    Index("events_by_decision", "decision", "seq"),
)

# Every model and engine file that was ever uploaded, so that old decisions can be replayed.
artifacts = Table(
    "artifacts",
    metadata,
    Column("version", Text, primary_key=True),  # a hash of the content
    Column("kind", Text, nullable=False),  # model or engines
    Column("at", BigInteger, nullable=False),
    Column("convergence", Text),  # JSON, from the report of the model's training run
    Column("content", LargeBinary, nullable=False),
)

# History and statistics as of some entry, encrypted, so that a start need not read the whole log.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("parts", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

properties = Table(
    "properties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
