"""The encodings of HBase's `Bytes` class, and the usual ways to spread and order row keys."""

import struct
from decimal import Decimal
from typing import Generic, TypeVar

from .errors import Reject
from .records import Data, encoded

T = TypeVar("T")


class Primitive(Generic[T]):
    """One of Java's types of a fixed size."""

    def __init__(self, name: str, code: str) -> None:
        self._name = name
        self._layout = struct.Struct(">" + code)

    def to_bytes(self, value: T) -> bytes:
        """`Bytes.toBytes`. A value that does not fit rejects the record."""
        try:
            return b"\xff" if value and self._name == "boolean" else self._layout.pack(value)
        except (struct.error, OverflowError):
            raise Reject(f"{value!r} is no {self._name}") from None

    def from_bytes(self, data: bytes) -> T:
        """`Bytes.toLong` and its kin. Bytes of any other length reject the record."""
        if len(data) != self._layout.size:
            raise Reject(f"a value of {len(data)} bytes is no {self._name}, which has {self._layout.size}")
        value: T = self._layout.unpack(data)[0]
        return value


SHORT = Primitive[int]("short", "h")
INT = Primitive[int]("int", "i")
LONG = Primitive[int]("long", "q")
FLOAT = Primitive[float]("float", "f")
DOUBLE = Primitive[float]("double", "d")
BOOLEAN = Primitive[bool]("boolean", "?")


def decimal_to_bytes(number: Decimal) -> bytes:
    """`Bytes.toBytes(BigDecimal)`."""
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        raise Reject(f"{number} is no decimal")
    unscaled = int(Decimal((sign, digits, 0)))
    return INT.to_bytes(-exponent) + unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)


def decimal_from_bytes(data: bytes) -> Decimal:
    """`Bytes.toBigDecimal`."""
    if len(data) < 5:
        raise Reject(f"a value of {len(data)} bytes is no decimal")
    return Decimal(f"{int.from_bytes(data[4:], signed=True)}E{-INT.from_bytes(data[:4])}")


def ascending(number: int) -> bytes:
    """Eight bytes that sort as the numbers do. With `LONG.to_bytes`, negative numbers sort last."""
    return (number + 2**63).to_bytes(8)


def newest_first(timestamp: int) -> bytes:
    """`Long.MAX_VALUE - timestamp`, which sorts the newest first."""
    return (2**63 - 1 - timestamp).to_bytes(8)


def salt(key: Data, buckets: int) -> bytes:
    """The bucket of a key, to put before it: `Math.abs(Bytes.hashCode(key) % buckets)`."""
    code = 1
    for byte in memoryview(encoded(key)).cast("b"):
        code = (31 * code + byte + 2**31) % 2**32 - 2**31
    return bytes([abs(code) % buckets])
