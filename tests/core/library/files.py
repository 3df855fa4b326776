"""Helpers for tests that look into a library's file."""

import os
import sqlite3
from contextlib import closing

from lineament import Library


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def contents(path):
    return {one.name: one.to_bytes() for one in Library(path).models()}


def make_read_only(path, monkeypatch):
    if os.geteuid():
        path.chmod(0o444)
    else:  # Permissions do not bind root, so ask for the mode that SQLite falls back to.
        real = sqlite3.connect
        monkeypatch.setattr(sqlite3, "connect", lambda at, *a, **k: real(at.replace("=rw", "=ro"), *a, **k))
