"""Exact counts of documents by domain. The web has too many domains for memory, so they are summed on disk."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from corpora.reports.saved import Domain

NUM_TOP = 15


class DomainCounts:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            CREATE TABLE domains (language, domain, read, kept, PRIMARY KEY (language, domain)) WITHOUT ROWID;
            """
        )

    def add(self, language: str, counts: Iterable[tuple[str, int, int]]) -> None:
        with self._database:
            self._database.executemany(
                "INSERT INTO domains VALUES (?, ?, ?, ?) ON CONFLICT (language, domain) "
                "DO UPDATE SET read = read + excluded.read, kept = kept + excluded.kept",
                ((language, *row) for row in counts),
            )

    def top(self, language: str, by: Literal["read", "kept"]) -> list[Domain]:
        query = f"SELECT domain, read, kept FROM domains WHERE language = ? AND {by} ORDER BY {by} DESC, domain LIMIT ?"
        return [Domain(*row) for row in self._database.execute(query, (language, NUM_TOP))]

    def close(self) -> None:
        self._database.close()
