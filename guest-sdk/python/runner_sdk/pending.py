"""Holds what records emit until it is pushed, so that a rejected record can take its share back."""

from collections.abc import Callable
from typing import Generic, TypeVar

from .host import Task

TARGET_BYTES = 1 << 20
"""The memory at which items are pushed, between two records."""

HELD_BYTES = 8 << 20
"""The memory at which they are pushed even in the middle of a record. Its reject then costs a second run."""

OBJECT_BYTES = 64
"""About what Python takes for a small object and a reference to it."""

T = TypeVar("T")


class Pending(Generic[T]):
    def __init__(self, task: Task, send: Callable[[list[T], list[int]], None]) -> None:
        self._task = task
        self._send = send
        self._accepted: list[T] = []
        self._records: list[int] = []
        self._accepted_size = 0
        self._current: list[T] = []
        self._current_size = 0

    def add(self, item: T, size: int) -> None:
        if self._current_size >= HELD_BYTES:
            self.accept()
        self._current.append(item)
        self._current_size += size

    def accept(self) -> None:
        """Keeps what the current record emitted."""
        if current := self._current:
            self._accepted += current
            self._records += [self._task.record] * len(current)
            self._accepted_size += self._current_size
            self._current, self._current_size = [], 0
            if self._accepted_size >= TARGET_BYTES:
                self.push()

    def take_back(self) -> None:
        self._current, self._current_size = [], 0

    def push(self) -> None:
        """Pushes what has been accepted."""
        if self._accepted:
            self._send(self._accepted, self._records)
            self._accepted, self._records, self._accepted_size = [], [], 0
