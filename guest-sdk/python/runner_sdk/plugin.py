"""The classes that authors extend.

Each task makes an instance, calls `setup`, then sees its share of the records. A task may run more than once, so state
that one record leaves must not change the output of another.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Generic, TypeVar

from .description import Description
from .errors import Fail
from .job import Job
from .output import Output
from .pairs import Pairs
from .records import Record, Row

V = TypeVar("V")
Out = TypeVar("Out")


class Plugin(Generic[Out]):
    """What `Map` and `MapReduce` share."""

    description: ClassVar[Description]

    def setup(self, job: Job) -> None:
        """Runs before the first record of a map task, and before the first group of a reduce task."""

    def map(self, record: Record, out: Out, /) -> None:
        """Takes a record of an input of lines or fields."""
        raise Fail("the plugin describes an input of text, but does not implement `map`")

    def map_row(self, row: Row, out: Out, /) -> None:
        """Takes a record of an input of rows."""
        raise Fail("the plugin describes an input of rows, but does not implement `map_row`")


class Map(Plugin[Output]):
    """A job without a shuffle: each record gives cells or lines."""

    def finish(self, out: Output, /) -> None:
        """Runs after a task's last record."""


class MapReduce(Plugin[Pairs[V]]):
    """A job with a shuffle: each record gives pairs, and the values of each key give cells or lines."""

    def finish_map(self, out: Pairs[V], /) -> None:
        """Runs after a map task's last record."""

    def combine(self, earlier: V, later: V, /) -> V:
        """Implement it to shrink the shuffle. It must be associative: it runs on any stretch of values, or never."""
        raise Fail("the plugin does not combine")

    def reduce(self, key: bytes, values: Iterator[V], out: Output, /) -> None:
        """Takes a key and its values, which are read as you go. Keys come in byte order."""
        raise Fail("the plugin does not implement `reduce`")

    def finish_reduce(self, out: Output, /) -> None:
        """Runs after a reduce task's last group."""


PluginClass = type[Map] | type[MapReduce[Any]]
P = TypeVar("P", bound=PluginClass)

exported: list[PluginClass] = []


def export(plugin: P) -> P:
    """Makes a class the component's plugin."""
    exported.append(plugin)
    return plugin


def combines(plugin: PluginClass) -> bool:
    return getattr(plugin, "combine", MapReduce.combine) is not MapReduce.combine
