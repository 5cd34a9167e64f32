"""Packs and unpacks the WIT's flat batches. Work for each field or cell is left to built-in functions."""

import random
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, islice, pairwise, repeat
from operator import itemgetter

from runner_sdk import Cell, Input, Level, Record, Row
from runner_sdk.host import JOB_TIMESTAMP, PLAIN_PUT, Groups, Pair, Run, Stamp
from runner_sdk.records import Data, Origin, encoded
from wit_world.imports import batches, task


def unpack_text(batch: batches.TextBatch, origin: Origin) -> Iterator[Record]:
    text, bounds = batch.text, batch.bounds
    before_bounds = bytes(itemgetter(*bounds)(b"\n" + text))
    first = 0
    for end, line_number in zip(batch.record_ends, batch.lines, strict=True):
        # One split is right if the same byte is between all fields, and in none of them.
        gaps = before_bounds[first + 1 : end - 1]
        line = text[bounds[first] : bounds[end - 1] - 1]
        if gaps and gaps.count(gaps[0]) == len(gaps) == line.count(gaps[0]):
            record = Record(line.decode().split(chr(gaps[0])))
        else:
            record = Record([text[start : stop - 1].decode() for start, stop in pairwise(bounds[first:end])])
        record.origin, record.line_number = origin, line_number
        first = end
        yield record


def cut(data: bytes, ends: Iterable[int]) -> Iterator[bytes]:
    return (data[start:end] for start, end in pairwise(chain([0], ends)))


def interleave(key_lengths: list[int], counts: list[int], lengths: Iterable[int]) -> Iterator[int]:
    """The length of each key, followed by its share of `lengths`."""
    rest = iter(lengths)
    for key_length, count in zip(key_lengths, counts, strict=True):
        yield key_length
        yield from islice(rest, count)


def unpack_rows(batch: batches.CellBatch, origin: Origin, job_timestamp: int) -> list[Row]:
    names = list(cut(batch.names, batch.name_ends))
    parts = cut(batch.bytes, accumulate(interleave(batch.key_lengths, batch.cell_counts, batch.value_lengths)))
    details = zip(batch.columns, batch.timestamps or repeat(JOB_TIMESTAMP), batch.ttls or repeat(0), strict=False)

    def cell(column: int, timestamp: int, ttl: int) -> Cell:
        timestamp = job_timestamp if timestamp == JOB_TIMESTAMP else timestamp
        return Cell(names[2 * column], names[2 * column + 1], next(parts), timestamp, ttl or None)

    return [Row(origin, next(parts), [cell(*each) for each in islice(details, count)]) for count in batch.cell_counts]


def unpack_groups(batch: batches.PairBatch) -> Groups:
    lengths = chain.from_iterable(zip(batch.order_lengths or repeat(0), batch.value_lengths, strict=False))
    counts = [2 * count for count in batch.value_counts]
    parts = cut(batch.bytes, accumulate(interleave(batch.key_lengths, counts, lengths)))
    return [(next(parts), list(islice(parts, 1, count, 2))) for count in counts]


def pack_runs(runs: list[Run], records: list[int]) -> tuple[batches.CellBatch, list[int]]:
    numbers: dict[tuple[bytes, bytes], int] = {}
    layouts: dict[tuple[Data, tuple[Data, ...]], list[int]] = {}
    parts: list[bytes] = []
    key_lengths: list[int] = []
    cell_counts: list[int] = []
    columns: list[int] = []
    value_lengths: list[int] = []
    row_records: list[int] = []
    open_key = None
    for (key, layout, values, _), record in zip(runs, records, strict=True):
        if layout not in layouts:
            family = encoded(layout[0])
            layouts[layout] = [numbers.setdefault((family, encoded(name)), len(numbers)) for name in layout[1]]
        if key == open_key and record == row_records[-1]:
            cell_counts[-1] += len(values)
        else:
            open_key = key
            parts.append(key)
            key_lengths.append(len(key))
            cell_counts.append(len(values))
            row_records.append(record)
        parts += values
        columns += layouts[layout]
        value_lengths += map(len, values)
    stamps: list[Stamp] = []
    if any(run[3] is not PLAIN_PUT for run in runs):
        stamps = [stamp for _, _, values, stamp in runs for _ in values]
    timestamps, kinds, ttls = (list(map(itemgetter(place), stamps)) for place in range(3))
    names = list(chain.from_iterable(numbers))
    batch = batches.CellBatch(
        names=b"".join(names),
        name_ends=list(accumulate(map(len, names))),
        bytes=b"".join(parts),
        key_lengths=key_lengths,
        cell_counts=cell_counts,
        columns=columns,
        value_lengths=value_lengths,
        timestamps=timestamps,
        kinds=bytes(kinds),
        ttls=ttls if any(ttls) else [],
    )
    return batch, row_records


def pack_pairs(pairs: list[Pair]) -> batches.PairBatch:
    parts = list(chain.from_iterable(pairs))
    keys, orders, values = (list(map(len, parts[place::3])) for place in range(3))
    return batches.PairBatch(b"".join(parts), keys, [1] * len(pairs), orders if any(orders) else [], values)


def valid(message: str) -> str:
    """A lone surrogate, which JSON can bring in, cannot cross to the host."""
    return message.encode(errors="backslashreplace").decode()


class ComponentHost:
    def __init__(self, inputs: list[Input], job_timestamp: int) -> None:
        self._inputs = inputs
        self._job_timestamp = job_timestamp
        self._continues = False
        self._first_random_state: object = random.getstate()

    def _pull(self) -> batches.InputBatch | None:
        batch = task.pull()
        # Only after a pull does the host give each task other random numbers. A seed from `setup` stays.
        if self._first_random_state and self._first_random_state == random.getstate():
            random.seed()
        self._first_random_state = None
        return batch

    def pull_records(self) -> Iterable[Record] | Iterable[Row] | None:
        if (batch := self._pull()) is None:
            return None
        origin = Origin(self._inputs[batch.input], batch.source)
        if isinstance(batch.records, batches.Records_Text):
            return unpack_text(batch.records.value, origin)
        assert isinstance(batch.records, batches.Records_Rows)
        rows = unpack_rows(batch.records.value, origin, self._job_timestamp)
        rows[0].is_first_piece, rows[-1].is_last_piece = not self._continues, not batch.continues
        self._continues = batch.continues
        return rows

    def pull_groups(self) -> tuple[Groups, bool] | None:
        if (batch := self._pull()) is None:
            return None
        assert isinstance(batch.records, batches.Records_Groups)
        return unpack_groups(batch.records.value), batch.continues

    def push_runs(self, runs: list[Run], records: list[int]) -> None:
        task.push_cells(*pack_runs(runs, records))

    def push_pairs(self, pairs: list[Pair], records: list[int]) -> None:
        task.push_pairs(pack_pairs(pairs), records)

    def push_lines(self, lines: list[bytes], records: list[int]) -> None:
        task.push_lines(b"\n".join(lines) + b"\n", records[0], records[-1])

    def mark_emitted(self, record: int) -> None:
        task.push_pairs(batches.PairBatch(b"", [0], [0], [], []), [record])

    def reject(self, record: int, reason: str) -> None:
        task.reject(record, valid(reason))

    def count(self, name: str, amount: int) -> None:
        task.count(valid(name), amount)

    def log(self, level: Level, message: str) -> None:
        task.log(task.Level(level), valid(message))

    def read_side(self, name: str, offset: int, length: int) -> bytes | None:
        return task.read_side(name, offset, length)
