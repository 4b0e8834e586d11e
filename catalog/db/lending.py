"""Lends a request the SQLite connection that was used last, whichever thread runs it.

Each connection has its own compiled statements and its own cache of pages. A server's threads take
turns, so with a connection for each, most requests would meet a cold one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

_idle: list[BaseDatabaseWrapper] = []


@contextmanager
def warmest_connection() -> Iterator[None]:
    """Nothing that the block leaves behind may hold a cursor. PostgreSQL has its own pool."""
    own = connections[DEFAULT_DB_ALIAS]
    if own.vendor != "sqlite":
        yield
        return
    try:
        lent = _idle.pop()
    except IndexError:
        lent = connections.create_connection(DEFAULT_DB_ALIAS)
        lent.inc_thread_sharing()
    connections[DEFAULT_DB_ALIAS] = lent
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = own
        _idle.append(lent)
