"""Tells PostgreSQL's planner of rows that the current transaction has added."""

from django.db import connection
from django.db.models import Model


def update_statistics(*models: type[Model]) -> None:
    """A table that was small when last looked at is joined by nested loops, for minutes."""
    if connection.vendor == "postgresql":
        tables = (connection.ops.quote_name(model._meta.db_table) for model in models)
        with connection.cursor() as cursor:
            # Waiting for another writer that does the same could end in a deadlock.
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {', '.join(tables)}")
