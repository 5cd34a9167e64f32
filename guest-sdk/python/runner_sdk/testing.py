"""Runs a plugin natively, for unit tests: through the driver of a real job, with combine and reduce."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from .description import Input, parameter_text
from .driver import Phase, run_task
from .errors import Fail
from .host import JOB_TIMESTAMP, NO_RECORD, Groups, Kind, Level, Pair, Run
from .job import Job
from .plugin import MapReduce, PluginClass, combines
from .records import Cell, Data, Origin, Record, Row, encoded

NOW = 1_396_310_400_000
"""The timestamp and the start of a test's job: 2014-04-01 00:00 UTC."""

Given = Sequence[str] | Sequence[Sequence[str]] | Mapping[str, Sequence[tuple[str, int, Data]]]
"""Lines, or records of fields, or row keys with their cells as `("FAMILY:QUALIFIER", timestamp, value)`."""


@dataclass
class Outcome:
    """What a job gave, in the order in which it was emitted."""

    cells: list[str] = field(default_factory=list)
    """`ROW FAMILY:QUALIFIER = VALUE`, with `@TIMESTAMP` and ` ttl MILLISECONDS` after the column if the cell has its
    own, and a marker's type in place of `= VALUE`."""
    lines: list[str] = field(default_factory=list)
    rejects: list[str] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)
    log: list[tuple[Level, str]] = field(default_factory=list)


def run(
    plugin: PluginClass,
    *inputs: Given,
    parameters: Mapping[str, object] | None = None,
    side_inputs: Mapping[str, Data] | None = None,
    batch_size: int = 1000,
    memory: int = 256 << 20,
) -> Outcome:
    """Runs a job on the records of each input, with any number of rejects allowed. Raises `Fail` if it fails.

    `batch_size` is how many cells or values cross at a time: a small number cuts rows and groups into pieces.
    """
    job = Job(_resolve(plugin, parameters or {}), NOW, NOW, 0, memory)
    host = _TestHost(side_inputs or {})
    for declared, given in zip(plugin.description.inputs, inputs, strict=True):
        host.records = _batches(declared, given, batch_size)
        run_task(plugin, "map", job, host)
    map_rejects = len(host.outcome.rejects)
    phases: dict[Phase, bool] = {"combine": combines(plugin), "reduce": issubclass(plugin, MapReduce)}
    for phase in filter(phases.get, phases):
        host.groups, host.pairs = _groups(host.pairs, batch_size), []
        run_task(plugin, phase, job, host)
    if reasons := host.outcome.rejects[map_rejects:]:
        raise Fail(f"reduce rejected a group: {reasons[0]}")
    return host.outcome


def _resolve(plugin: PluginClass, given: Mapping[str, object]) -> dict[str, str]:
    resolved = {name: parameter_text(value) for name, value in given.items()}
    for parameter in plugin.description.parameters:
        if (default := "20140401" if parameter.default_today else parameter.default_text) is not None:
            resolved.setdefault(parameter.name, default)
        elif not parameter.optional and parameter.name not in resolved:
            raise Fail(f"the parameter `{parameter.name}` is required")
    return resolved


def _batches(declared: Input, given: Given, size: int) -> Iterator[list[Record] | list[Row]]:
    origin = Origin(declared, declared.name)
    if not isinstance(given, Mapping):
        for number, fields in enumerate(given, 1):
            record = Record([fields] if isinstance(fields, str) else fields)
            record.origin, record.line_number = origin, number
            yield [record]
        return
    for key in sorted(given):
        columns = [(column.encode().partition(b":"), timestamp, value) for column, timestamp, value in given[key]]
        cells = [Cell(name[0], name[2], encoded(value), timestamp) for name, timestamp, value in columns]
        cells.sort(key=lambda cell: (cell.family, cell.qualifier, -cell.timestamp))
        for start in range(0, len(cells), size):
            piece = Row(origin, key.encode(), cells[start : start + size])
            yield [replace(piece, is_first_piece=start == 0, is_last_piece=start + size >= len(cells))]


def _groups(pairs: list[Pair], size: int) -> Iterator[tuple[Groups, bool]]:
    pairs.sort(key=lambda pair: pair[:2])
    for start in range(0, len(pairs), size):
        batch = groupby(pairs[start : start + size], lambda pair: pair[0])
        groups = [(key, [value for _, _, value in group]) for key, group in batch]
        yield groups, start + size < len(pairs) and pairs[start + size][0] == groups[-1][0]


def _readable(data: Data) -> str:
    return encoded(data).decode(errors="backslashreplace")


class _TestHost:
    def __init__(self, side_inputs: Mapping[str, Data]) -> None:
        self.side_inputs = {name: encoded(data) for name, data in side_inputs.items()}
        self.records: Iterator[list[Record] | list[Row]] = iter(())
        self.groups: Iterator[tuple[Groups, bool]] = iter(())
        self.pairs: list[Pair] = []
        self.outcome = Outcome()
        self.emitted: int | None = None
        """The last record of the batch that output has named."""

    def pull_records(self) -> Iterable[Record] | Iterable[Row] | None:
        batch = next(self.records, None)
        if not (batch and isinstance(batch[0], Row) and not batch[0].is_first_piece):
            self.emitted = None
        return batch

    def pull_groups(self) -> tuple[Groups, bool] | None:
        self.emitted = None
        return next(self.groups, None)

    def push_runs(self, runs: list[Run], records: list[int]) -> None:
        self.mark_emitted(records[-1])
        for key, (family, qualifiers), values, (timestamp, kind, ttl) in runs:
            stamp = ("" if timestamp == JOB_TIMESTAMP else f"@{timestamp}") + (f" ttl {ttl}" if ttl else "")
            for qualifier, value in zip(qualifiers, values, strict=True):
                content = f"= {_readable(value)}" if kind is Kind.Put else kind.name
                column = f"{_readable(family)}:{_readable(qualifier)}"
                self.outcome.cells.append(f"{_readable(key)} {column}{stamp} {content}")

    def push_pairs(self, pairs: list[Pair], records: list[int]) -> None:
        self.mark_emitted(records[-1])
        self.pairs += pairs

    def push_lines(self, lines: list[bytes], records: list[int]) -> None:
        self.mark_emitted(records[-1])
        self.outcome.lines += map(_readable, lines)

    def mark_emitted(self, record: int) -> None:
        if record != NO_RECORD:
            self.emitted = record

    def reject(self, record: int, reason: str) -> None:
        # The real host would run the task again without it.
        if record == self.emitted:
            raise Fail(f"a rejected record had emitted too much for a unit test; try it in a sample: {reason}")
        self.outcome.rejects.append(reason)

    def count(self, name: str, amount: int) -> None:
        self.outcome.counters[name] += amount

    def log(self, level: Level, message: str) -> None:
        self.outcome.log.append((level, message))

    def read_side(self, name: str, offset: int, length: int) -> bytes | None:
        return self.side_inputs[name][offset : offset + length] if name in self.side_inputs else None
