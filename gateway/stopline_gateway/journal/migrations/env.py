"""Alembic runs this file. The transaction and the lock around it are the caller's."""

from alembic import context

from stopline_gateway.journal.tables import FORMAT_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=FORMAT_TABLE)
context.run_migrations()
