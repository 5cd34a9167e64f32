"""What every task of a job is told."""

import io
from dataclasses import dataclass
from typing import Any

from .errors import Fail
from .host import Task


@dataclass(frozen=True)
class Job:
    parameters: dict[str, Any]
    """Each as its declared type: `int`, `float`, `bool` or else `str`. An optional one may be missing."""
    timestamp: int
    """What a cell gets that has no timestamp of its own."""
    started: int
    """When the job started, in milliseconds since 1970."""
    utc_offset: int
    """The offset from UTC of the user's time zone at that moment, in seconds."""
    memory: int
    """The bytes of memory that this task may have."""

    def side_input(self, name: str) -> io.BufferedReader | None:
        """A side input as a binary file, or None if the user did not give it."""
        if Task.current.host.read_side(name, 0, 0) is None:
            return None
        return io.BufferedReader(_SideInput(name), _SideInput.CHUNK_BYTES)

    def side_text(self, name: str) -> str | None:
        """A whole side input of UTF-8 text, without a byte order mark."""
        file = self.side_input(name)
        try:
            return None if file is None else file.read().decode().removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise Fail(f"side input `{name}`: {error}") from None


class _SideInput(io.RawIOBase):
    CHUNK_BYTES = 256 << 10

    def __init__(self, name: str) -> None:
        self.name = name
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = Task.current.host.read_side(self.name, self._offset, min(len(buffer), self.CHUNK_BYTES)) or b""
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
