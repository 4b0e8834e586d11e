"""A large write brings PostgreSQL's statistics up to date before anything is ranked."""

import pytest
from django.db import connection

from evidence.models import Run
from mirror.contracts import load_contracts


@pytest.mark.servers
def test_the_planner_knows_of_the_shipped_runs_before_they_are_committed(db):
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
        load_contracts()
        cursor.execute("SELECT reltuples FROM pg_class WHERE relname = %s", [Run._meta.db_table])
        assert cursor.fetchone()[0] == Run.objects.count()
