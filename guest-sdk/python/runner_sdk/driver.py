"""Runs one task of a plugin: the same code inside a component and in a unit test."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

from .errors import Fail, Reject
from .host import NO_RECORD, Host, Task
from .job import Job
from .output import Output
from .pairs import CombinedPairs, Pairs
from .pending import TARGET_BYTES, Pending
from .plugin import Map, MapReduce, Plugin, PluginClass, combines
from .records import Record, Row

Phase = Literal["map", "combine", "reduce"]

_CONVERTERS: dict[str, Callable[[str], object]] = {"integer": int, "number": float, "boolean": "true".__eq__}


def run_task(plugin_class: PluginClass, phase: Phase, job: Job, host: Host) -> None:
    """`job` has its parameters as text. Raises `Fail` to fail the job."""
    task = Task.current = Task(host)
    description = plugin_class.description
    kinds = {parameter.name: str(parameter.kind) for parameter in description.parameters}
    parameters = {name: _CONVERTERS.get(kinds[name], str)(text) for name, text in job.parameters.items()}
    try:
        plugin = plugin_class()
        plugin.setup(replace(job, parameters=parameters))
        out = Output(task, description.output)
        if isinstance(plugin, Map):
            _map(task, plugin, out)
            _finish(task, plugin.finish, out)
        elif phase == "map":
            pairs = CombinedPairs(task, plugin.combine, job.memory) if combines(plugin_class) else Pairs[Any](task)
            _map(task, plugin, pairs)
            _finish(task, plugin.finish_map, pairs)
            pairs.drain()
        elif phase == "combine":
            _combine(task, plugin)
        else:
            groups = _Groups(task, out.pending)
            groups.for_each(lambda key, values: plugin.reduce(key, map(pickle.loads, values), out))
            _finish(task, plugin.finish_reduce, out)
    except Reject as reject:
        raise Fail(str(reject)) from None
    for name, amount in task.counters.items():
        host.count(name, amount)


def _map(task: Task, plugin: Plugin[Any], out: Output | Pairs[Any]) -> None:
    pending = out.pending
    gathered: Row | None = None
    rejected: Reject | None = None
    while (records := task.host.pull_records()) is not None:
        for task.record, record in enumerate(records):
            try:
                if isinstance(record, Record):
                    plugin.map(record, out)
                elif not record.origin.input.in_pieces:
                    gathered = _gather(gathered, record)
                    if record.is_last_piece:
                        plugin.map_row(gathered, out)
                elif rejected is None:
                    plugin.map_row(record, out)
            except Reject as reject:
                rejected = reject
            if isinstance(record, Record) or record.is_last_piece:
                _settle(task, pending, rejected)
                gathered = rejected = None
        pending.push()


def _gather(row: Row | None, piece: Row) -> Row:
    if row is None:
        return piece
    row.cells += piece.cells
    row.is_last_piece = piece.is_last_piece
    return row


def _settle(task: Task, pending: Pending[Any], rejected: Reject | None) -> None:
    if rejected is None:
        pending.accept()
    else:
        pending.take_back()
        task.host.reject(task.record, str(rejected))


def _finish(task: Task, hook: Callable[[Any], None], out: Output | Pairs[Any]) -> None:
    task.record = NO_RECORD
    hook(out)
    out.pending.accept()
    out.pending.push()


def _combine(task: Task, plugin: MapReduce[Any]) -> None:
    pairs = Pairs[Any](task)

    def combine(key: bytes, values: Iterator[bytes]) -> None:
        for first in values:
            total, size = pickle.loads(first), len(first)
            # A value that grows, such as a list, is cut into several before it outgrows memory.
            while size < TARGET_BYTES and (value := next(values, None)) is not None:
                total, size = plugin.combine(total, pickle.loads(value)), size + len(value)
            pairs.emit(key, total)

    _Groups(task, pairs.pending).for_each(combine)


class _Groups:
    """Reads groups, which may go on over any number of batches."""

    def __init__(self, task: Task, pending: Pending[Any]) -> None:
        self._task = task
        self._pending = pending
        self._pieces = self._pull()

    def for_each(self, take: Callable[[bytes, Iterator[bytes]], None]) -> None:
        for key, first_values, goes_on in self._pieces:
            values = self._values(first_values, goes_on)
            rejected = None
            try:
                take(key, values)
            except Reject as reject:
                rejected = reject
            for _ in values:
                pass
            _settle(self._task, self._pending, rejected)

    def _pull(self) -> Iterator[tuple[bytes, list[bytes], bool]]:
        while (batch := self._task.host.pull_groups()) is not None:
            groups, continues = batch
            for self._task.record, (key, values) in enumerate(groups):
                yield key, values, continues and self._task.record == len(groups) - 1
            self._pending.push()

    def _values(self, values: list[bytes], goes_on: bool) -> Iterator[bytes]:
        yield from values
        while goes_on:
            _, values, goes_on = next(self._pieces)
            yield from values
