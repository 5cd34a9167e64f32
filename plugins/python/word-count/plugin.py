"""Counts the words of a text."""

from collections.abc import Iterator

from runner_sdk import Description, Input, Lines, MapReduce, Output, Pairs, Record, export, words


@export
class WordCount(MapReduce[int]):
    description = Description("word-count", Input.lines(), Lines(), about="Counts words, and lists them in byte order")

    def map(self, record: Record, out: Pairs[int]) -> None:
        for word in words(record.line):
            out.emit(word, 1)

    def combine(self, earlier: int, later: int) -> int:
        return earlier + later

    def reduce(self, word: bytes, counts: Iterator[int], out: Output) -> None:
        out.line(b"%b\t%d" % (word, sum(counts)))
