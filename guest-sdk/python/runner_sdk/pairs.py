"""The pairs between `map` and `reduce`. Values cross as pickles, from one task of a plugin to another of the same."""

import pickle
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .errors import Fail
from .host import NO_RECORD, Pair, Task
from .pending import OBJECT_BYTES, TARGET_BYTES, Pending
from .records import Data, encoded

V = TypeVar("V")


class Pairs(Generic[V]):
    """Takes the pairs of a record. If the record is rejected, they are taken back."""

    def __init__(self, task: Task) -> None:
        self.pending: Pending[Any] = Pending(task, task.host.push_pairs)

    def emit(self, key: Data, value: V, *, order: Data = b"") -> None:
        """Sends a value to the group of `key`. A group has its values in the byte order of `order`, then in the order
        of the job's input. A plugin that combines cannot order its values."""
        pair = (encoded(key), encoded(order), pickle.dumps(value))
        self.pending.add(pair, sum(map(len, pair)) + 4 * OBJECT_BYTES)

    def drain(self) -> None:
        """Pushes what is held across records."""


class CombinedPairs(Pairs[V]):
    """Combines pairs in a dictionary, within a share of the task's memory, before they cross to the host."""

    def __init__(self, task: Task, combine: Callable[[V, V], V], memory: int) -> None:
        self.pending = Pending(task, self._absorb)
        self._host = task.host
        self._combine = combine
        self._budget = memory // 4
        self._totals: dict[bytes, Any] = {}
        self._size = 0

    def emit(self, key: Data, value: V, *, order: Data = b"") -> None:
        if order:
            raise Fail("a plugin that combines cannot order its values")
        key = encoded(key)
        if type(value) is int or type(value) is float:
            self.pending.add((key, value, 0), len(key) + 2 * OBJECT_BYTES)
        else:
            # A copy, since the plugin may change its object later. Objects take several times their pickle's size.
            data = pickle.dumps(value)
            size = 8 * len(data)
            self.pending.add((key, pickle.loads(data), size), len(key) + size + 2 * OBJECT_BYTES)

    def _absorb(self, pairs: list[tuple[bytes, V, int]], records: list[int]) -> None:
        # The last record may be unfinished, and be rejected yet.
        self._host.mark_emitted(records[-1])
        totals, combine, size = self._totals, self._combine, self._size
        for key, value, value_size in pairs:
            if key in totals:
                totals[key] = combine(totals[key], value)
            else:
                totals[key] = value
                size += len(key) + 2 * OBJECT_BYTES
            size += value_size
        self._size = size
        if size > self._budget:
            self.drain()

    def drain(self) -> None:
        pairs: list[Pair] = []
        size = 0
        while self._totals:
            key, total = self._totals.popitem()
            data = pickle.dumps(total)
            pairs.append((key, b"", data))
            size += len(key) + len(data) + 2 * OBJECT_BYTES
            if size >= TARGET_BYTES or not self._totals:
                self._host.push_pairs(pairs, [NO_RECORD] * len(pairs))
                pairs, size = [], 0
        self._size = 0
