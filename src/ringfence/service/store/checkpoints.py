"""Checkpoints, in parts that are small enough to be written between groups of decisions."""

from collections.abc import Iterator

import sqlalchemy as sa

from ringfence.service.store.tables import checkpoints
from ringfence.service.vault import Vault

_PART_BYTES = 2**18


def steps_to_save(connection: sa.Connection, data: bytes, vault: Vault) -> Iterator[sa.Executable]:
    """Statements that may each be a transaction. The old checkpoint goes once the new is whole."""
    columns = checkpoints.c
    old = connection.execute(sa.select(columns.number, columns.part)).all()
    number = max((row.number for row in old), default=0) + 1
    starts = range(0, len(data), _PART_BYTES)

    def steps() -> Iterator[sa.Executable]:
        for part, start in enumerate(starts):
            context = _context(number, part, len(starts))
            content = vault.encrypt(memoryview(data)[start : start + _PART_BYTES], context)
            yield checkpoints.insert().values((number, part, len(starts), content))
        for row in old:
            yield checkpoints.delete().where(columns.number == row.number, columns.part == row.part)

    return steps()


def load(connection: sa.Connection, vault: Vault) -> bytes | None:
    """The latest checkpoint that was written to its end."""
    columns = checkpoints.c
    whole = sa.select(sa.func.max(columns.number)).where(columns.part == columns.parts - 1)
    query = sa.select(checkpoints).where(columns.number == whole.scalar_subquery())
    rows = connection.execute(query.order_by(columns.part))
    parts = [vault.decrypt(r.content, _context(r.number, i, r.parts)) for i, r in enumerate(rows)]
    return b"".join(parts) or None


def _context(number: int, part: int, parts: int) -> bytes:
    return f"checkpoint {number} {part}/{parts}".encode()
