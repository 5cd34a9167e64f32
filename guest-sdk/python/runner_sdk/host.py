"""The WIT's `task` interface in Python's terms. A component and a unit test each bring their own."""

import operator
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from typing import Protocol

from .records import Data, Record, Row

NO_RECORD = 2**32 - 1
JOB_TIMESTAMP = 2**63 - 1


class Level(IntEnum):
    DEBUG = 0
    INFO = 1
    WARNING = 2
    ERROR = 3


class Kind(IntEnum):
    """HBase's type codes."""

    Put = 4
    Delete = 8
    DeleteFamilyVersion = 10
    DeleteColumn = 12
    DeleteFamily = 14


Stamp = tuple[int, Kind, int]
"""A timestamp, a kind, and a time to live or 0."""

PLAIN_PUT: Stamp = (JOB_TIMESTAMP, Kind.Put, 0)

Run = tuple[bytes, tuple[Data, tuple[Data, ...]], list[bytes], Stamp]
"""Cells that were emitted together: their row key, their family and qualifiers, their values and their stamp."""

Pair = tuple[bytes, bytes, bytes]
"""A key, an order part and a value."""

Groups = list[tuple[bytes, list[bytes]]]


class Host(Protocol):
    def pull_records(self) -> Iterable[Record | Row] | None:
        """The next batch of a map task."""

    def pull_groups(self) -> tuple[Groups, bool] | None:
        """The next batch of groups, and whether its last goes on in the one after."""

    def push_runs(self, runs: list[Run], records: list[int]) -> None: ...

    def push_pairs(self, pairs: list[Pair], records: list[int]) -> None: ...

    def push_lines(self, lines: list[bytes], records: list[int]) -> None: ...

    def mark_emitted(self, record: int) -> None:
        """Says that combined pairs will hold something of a record."""

    def reject(self, record: int, reason: str) -> None: ...

    def count(self, name: str, amount: int) -> None: ...

    def log(self, level: Level, message: str) -> None: ...

    def read_side(self, name: str, offset: int, length: int) -> bytes | None: ...


class Task:
    """The task that is running."""

    current: "Task"

    def __init__(self, host: Host) -> None:
        self.host = host
        self.counters: Counter[str] = Counter()
        self.record = NO_RECORD
        """The current record's place in the batch that was pulled last."""


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter of the job's report."""
    Task.current.counters[name] += operator.index(amount)


def log(level: Level, message: object) -> None:
    """Writes to the job's log, which keeps a bounded amount. `print` writes there too."""
    Task.current.host.log(level, str(message))
