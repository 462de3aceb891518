"""Alembic runs this with the connection that `Database` hands it."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="ringfence_version"
)
with context.begin_transaction():
    context.run_migrations()
