"""What the last phase of a job emits: cells or lines."""

from collections.abc import Sequence
from typing import Any

from .description import Lines, Table
from .errors import Fail, Reject
from .host import JOB_TIMESTAMP, PLAIN_PUT, Kind, Run, Stamp, Task
from .pending import OBJECT_BYTES, Pending
from .records import Data, encoded


class RowWriter:
    """Takes the cells of one row, in any order.

    A cell has the job's timestamp unless it is given one, in milliseconds since 1970. `ttl` makes it expire that many
    milliseconds later.
    """

    __slots__ = ("_key", "_pending")

    def __init__(self, pending: Pending[Run], key: bytes) -> None:
        self._pending = pending
        self._key = key

    def put(
        self, family: Data, qualifier: Data, value: Data, *, timestamp: int | None = None, ttl: int | None = None
    ) -> None:
        self._add(family, qualifier, encoded(value), _stamp(timestamp, Kind.Put, ttl))

    def put_all(
        self,
        family: Data,
        qualifiers: Sequence[Data],
        values: Sequence[Data],
        *,
        timestamp: int | None = None,
        ttl: int | None = None,
    ) -> None:
        """Puts a value under each qualifier, several times faster than `put` for each."""
        try:
            data = list(map(str.encode, values))  # type: ignore[arg-type]
        except TypeError:
            data = list(map(encoded, values))
        if len(data) != len(qualifiers):
            raise ValueError(f"there are {len(qualifiers)} qualifiers, but {len(data)} values")
        if data:
            run = (self._key, (family, tuple(qualifiers)), data, _stamp(timestamp, Kind.Put, ttl))
            self._pending.add(run, len(self._key) + sum(map(len, data)) + OBJECT_BYTES * (len(data) + 3))

    def delete_column(self, family: Data, qualifier: Data, *, timestamp: int | None = None) -> None:
        """Deletes every version of a column up to the marker's timestamp."""
        self._add(family, qualifier, b"", _stamp(timestamp, Kind.DeleteColumn))

    def delete_family(self, family: Data, *, timestamp: int | None = None) -> None:
        """Deletes every cell of a family up to the marker's timestamp."""
        self._add(family, b"", b"", _stamp(timestamp, Kind.DeleteFamily))

    def delete_version(self, family: Data, qualifier: Data, timestamp: int) -> None:
        """Deletes the version of a column that has exactly this timestamp."""
        self._add(family, qualifier, b"", _stamp(timestamp, Kind.Delete))

    def delete_family_version(self, family: Data, timestamp: int) -> None:
        """Deletes the cells of a family that have exactly this timestamp."""
        self._add(family, b"", b"", _stamp(timestamp, Kind.DeleteFamilyVersion))

    def _add(self, family: Data, qualifier: Data, value: bytes, stamp: Stamp) -> None:
        name = encoded(qualifier)
        size = len(self._key) + len(name) + len(value) + 6 * OBJECT_BYTES
        self._pending.add((self._key, (encoded(family), (name,)), [value], stamp), size)


def _stamp(timestamp: int | None, kind: Kind, ttl: int | None = None) -> Stamp:
    if timestamp is None and ttl is None:
        return PLAIN_PUT if kind is Kind.Put else (JOB_TIMESTAMP, kind, 0)
    # Checked here, where the traceback still shows the author's line.
    if timestamp is not None and not (isinstance(timestamp, int) and abs(timestamp) <= JOB_TIMESTAMP):
        raise ValueError(f"a timestamp must be a 64-bit int of milliseconds, not {timestamp!r}")
    if ttl is not None and not (isinstance(ttl, int) and 0 < ttl <= JOB_TIMESTAMP):
        raise ValueError(f"a time to live must be a positive 64-bit int of milliseconds, not {ttl!r}")
    return (JOB_TIMESTAMP if timestamp is None else timestamp, kind, ttl or 0)


class Output:
    """Takes the cells or the lines of a record. If the record is rejected, they are taken back."""

    def __init__(self, task: Task, shape: Table | Lines) -> None:
        self._takes_cells = isinstance(shape, Table)
        self.pending: Pending[Any] = Pending(task, task.host.push_runs if self._takes_cells else task.host.push_lines)

    def row(self, key: Data) -> RowWriter:
        """Starts a row. Rows may come in any order, and the same row more than once."""
        if not self._takes_cells:
            raise Fail("a plugin of lines emitted cells")
        return RowWriter(self.pending, encoded(key))

    def line(self, line: Data) -> None:
        """Emits a line. A line feed inside it rejects the record, since it would make two lines."""
        if self._takes_cells:
            raise Fail("a plugin of cells emitted lines")
        data = encoded(line)
        if b"\n" in data:
            raise Reject("an output line has a line feed in it")
        self.pending.add(data, len(data) + OBJECT_BYTES)
