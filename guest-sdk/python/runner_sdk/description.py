"""What a plugin says about itself."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self, get_args

ParameterKind = Literal["text", "integer", "number", "boolean", "date"]


def _check_names(names: Sequence[str]) -> None:
    """A string is a sequence too, of its letters."""
    if isinstance(names, str):
        raise TypeError(f"expected a list of names, such as [{names!r}]")


@dataclass(frozen=True)
class Input:
    """The records of one input. Make one with `lines`, `fields` or `rows`; `name` is for `--input NAME=LOCATION`."""

    shape: Literal["lines", "fields", "rows"]
    name: str
    field_names: tuple[str, ...] = ()
    versions: int = 1
    default_table: str | None = None
    in_pieces: bool = False

    @classmethod
    def lines(cls, *, name: str = "input") -> Self:
        """Whole lines of text."""
        return cls("lines", name)

    @classmethod
    def fields(cls, names: Sequence[str] = (), *, name: str = "input") -> Self:
        """Delimited text. With names, every record has exactly these fields, however the file was saved."""
        _check_names(names)
        return cls("fields", name, tuple(names))

    @classmethod
    def rows(
        cls, *, name: str = "input", versions: int = 1, default_table: str | None = None, in_pieces: bool = False
    ) -> Self:
        """Table rows. `in_pieces` passes a wide row to `map_row` in several calls instead of gathering it."""
        return cls("rows", name, (), versions, default_table, in_pieces)


@dataclass(frozen=True)
class Table:
    """An output of cells."""

    families: list[str]
    _: KW_ONLY
    default_table: str | None = None
    """The table of the embedded store that is written when the user names no location."""
    unique_keys: bool = False
    """Fails the job if two records write the same row key."""
    new_rows: bool = False
    """Fails the job if a row is in the table already with other values."""

    def __post_init__(self) -> None:
        _check_names(self.families)


@dataclass(frozen=True)
class Lines:
    """An output of lines of text."""


@dataclass(frozen=True)
class Parameter:
    """A value that users give with `--param NAME=VALUE`. It is required unless it is optional or has a default."""

    name: str
    kind: ParameterKind | list[str]
    """What `runner` checks it against before any work. A date is `yyyyMMdd`, and a list holds the choices."""
    about: str = ""
    _: KW_ONLY
    default: str | int | float | bool | None = None
    default_today: bool = False
    optional: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.kind, str) and self.kind not in get_args(ParameterKind):
            raise ValueError(f"{self.kind!r} is none of {get_args(ParameterKind)}, nor a list of choices")

    @property
    def default_text(self) -> str | None:
        return None if self.default is None else parameter_text(self.default)


def parameter_text(value: object) -> str:
    """A parameter as users write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class SideInput:
    """A read-only file that users give with `--side NAME=PATH`."""

    name: str
    about: str = ""
    _: KW_ONLY
    optional: bool = False


@dataclass(frozen=True)
class Description:
    """What a plugin reads, writes and can be told. `runner inspect` shows it."""

    name: str
    input: Input | list[Input]
    output: Table | Lines
    _: KW_ONLY
    about: str = ""
    parameters: Sequence[Parameter] = ()
    side_inputs: Sequence[SideInput] = ()

    @property
    def inputs(self) -> list[Input]:
        return [self.input] if isinstance(self.input, Input) else self.input
