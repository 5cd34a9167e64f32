"""What `map` and `map_row` are given."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from .description import Input
from .errors import Reject

T = TypeVar("T")

Data = str | bytes
"""Text is stored as UTF-8."""


def encoded(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes):
        return data
    raise TypeError(f"expected str or bytes, not {type(data).__name__}: use str(), or a function of runner_sdk.hbase")


def words(text: Data) -> list[bytes]:
    """The pieces of `text` between ASCII white space: space, tab, line feed, form feed and carriage return."""
    data = encoded(text)
    # `split` is faster, but also splits at a vertical tab.
    return re.findall(rb"[^ \t\n\f\r]+", data) if b"\v" in data else data.split()


class Origin(NamedTuple):
    """What the records of a batch share."""

    input: Input
    source: str


class _FromOrigin:
    __slots__ = ()
    origin: Origin

    @property
    def input(self) -> str:
        """The name of the record's input."""
        return self.origin.input.name

    @property
    def source(self) -> str:
        """The record's file or table."""
        return self.origin.source


class Record(list[str], _FromOrigin):
    """A line, or the fields of one, as a list."""

    __slots__ = ("line_number", "origin")
    line_number: int
    """The line of its file on which the record starts, counted from 1."""

    @property
    def line(self) -> str:
        """The line of an input of lines, without its ending."""
        return self[0]

    def field(self, name: str) -> str:
        names = self.origin.input.field_names
        if name not in names:
            raise KeyError(f"there is no field {name!r} among {names}")
        return self[names.index(name)]

    def parse(self, name: str, convert: Callable[[str], T]) -> T:
        """Converts a field, as with `int` or `Decimal`, and rejects the record if that fails."""
        field = self.field(name)
        try:
            return convert(field)
        except (ValueError, ArithmeticError) as error:
            raise Reject(f"{name} is {field!r}: {error}") from None


class Cell(NamedTuple):
    """One version of one column."""

    family: bytes
    qualifier: bytes
    value: bytes
    timestamp: int
    ttl: int | None = None

    @property
    def text(self) -> str:
        """The value as text. A value that is not UTF-8 rejects the record."""
        try:
            return self.value.decode()
        except UnicodeDecodeError as error:
            raise Reject(f"{self.qualifier.decode(errors='backslashreplace')} is not text: {error}") from None


@dataclass(slots=True)
class Row(_FromOrigin):
    """A row of a table."""

    origin: Origin
    key: bytes
    cells: list[Cell]
    """By family, then qualifier, then newest first."""
    is_first_piece: bool = True
    is_last_piece: bool = True

    def newest_cells(self) -> list[Cell]:
        """The newest version of every column."""
        newest: dict[tuple[bytes, bytes], Cell] = {}
        for cell in self.cells:
            newest.setdefault(cell[:2], cell)
        return list(newest.values())

    def get(self, family: Data, qualifier: Data) -> Cell | None:
        """The newest version of one column."""
        column = (encoded(family), encoded(qualifier))
        return next((cell for cell in self.cells if cell[:2] == column), None)
