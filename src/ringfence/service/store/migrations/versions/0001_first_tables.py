"""The first tables. Like every migration, this file must never change once it is released."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "decisions",
        *_entry_columns(),
        *_required(id=sa.Text, actor=sa.Text, release=sa.BigInteger),
        *_required(risk=sa.SmallInteger, action=sa.Text),
        *_optional(decided_by=sa.Text, shadow_risk=sa.SmallInteger, status=sa.Text),
        *_optional(bank=sa.Text, account=sa.Text, counterparty=sa.Text, amount=sa.Double),
        *_required(inputs=sa.Text),
        *_optional(cards=sa.LargeBinary),
        *_required(history=sa.LargeBinary, answer=sa.LargeBinary, seal=sa.LargeBinary),
    )
    op.create_index("decisions_by_id", "decisions", ["id"], unique=True)
    op.create_index("decisions_by_time", "decisions", ["at", "seq"])
    for column in ("account", "counterparty", "status", "bank", "action"):
        filled = sa.text(f"{column} IS NOT NULL")
        name, columns = f"decisions_by_{column}", [column, "seq"]
        op.create_index(name, "decisions", columns, sqlite_where=filled, postgresql_where=filled)
    op.create_table(
        "events",
        *_entry_columns(),
        *_required(kind=sa.Text, actor=sa.Text),
        *_optional(decision=sa.BigInteger),
        *_required(body=sa.Text, seal=sa.LargeBinary),
    )
    op.create_index("events_by_kind", "events", ["kind", "seq"])
    op.create_index("events_by_decision", "events", ["decision", "seq"])
    op.create_table(
        "artifacts",
        sa.Column("version", sa.Text, primary_key=True),
        *_required(kind=sa.Text, at=sa.BigInteger),
        *_optional(convergence=sa.Text),
        *_required(content=sa.LargeBinary),
    )
    op.create_table(
        "checkpoints",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        *_required(parts=sa.Integer, content=sa.LargeBinary),
    )
    op.create_table(
        "properties", sa.Column("name", sa.Text, primary_key=True), *_required(value=sa.Text)
    )


def _entry_columns() -> list[sa.Column]:
    seq = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    key = sa.Column("seq", seq, primary_key=True, autoincrement=False)
    return [key, *_required(at=sa.BigInteger)]


def _required(**types: type[sa.types.TypeEngine]) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: type[sa.types.TypeEngine]) -> list[sa.Column]:
    return [sa.Column(name, kind) for name, kind in types.items()]
