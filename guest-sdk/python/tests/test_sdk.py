"""The SDK through its own harness. The end-to-end tests cover the component's side."""

import random
import unittest
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from runner_sdk import (
    Description,
    Fail,
    Input,
    Job,
    Level,
    Lines,
    Map,
    MapReduce,
    Output,
    Pairs,
    Parameter,
    Record,
    Reject,
    Row,
    SideInput,
    Table,
    count,
    hbase,
    log,
)
from runner_sdk.testing import run


class Wide(Map):
    description = Description("wide", Input.fields(["cells", "verdict"]), Table(["f"]))

    def map(self, record: Record, out: Output) -> None:
        row = out.row(str(record.line_number))
        for column in range(record.parse("cells", int)):
            row.put("f", str(column), b"v", timestamp=column, ttl=9)
        row.delete_family("g")
        if record.field("verdict") == "bad":
            raise Reject("as asked")


class Print(Map):
    description = Description("print", Input.rows(), Lines())

    def map_row(self, row: Row, out: Output) -> None:
        values = "".join(cell.text for cell in row.newest_cells())
        out.line("[" * row.is_first_piece + values + "]" * row.is_last_piece)


class PrintPieces(Print):
    description = replace(Print.description, input=Input.rows(in_pieces=True))


class Index(MapReduce[list[int]]):
    """Lists the lines of each word. Joining is associative but not commutative, so any change of order shows."""

    description = Description("index", Input.lines(), Lines())

    def map(self, record: Record, out: Pairs[list[int]]) -> None:
        lines = [record.line_number]
        for word in record.line.split():
            if word == "reject":
                raise Reject("as asked")
            out.emit(word, lines)

    def reduce(self, word: bytes, values: Iterator[list[int]], out: Output) -> None:
        out.line(f"{word.decode()} {[line for lines in values for line in lines]}")


class CombinedIndex(Index):
    def combine(self, earlier: list[int], later: list[int]) -> list[int]:
        earlier += later
        return earlier


class Best(MapReduce[int]):
    description = Description(
        "best",
        Input.fields(["player", "score"]),
        Lines(),
        parameters=[Parameter("places", "integer", default=2), Parameter("loud", "boolean", default=False)],
        side_inputs=[SideInput("title"), SideInput("more", optional=True)],
    )

    def setup(self, job: Job) -> None:
        self.job = job

    def map(self, game: Record, out: Pairs[int]) -> None:
        count("games")
        score = game.parse("score", int)
        out.emit(game[0], score, order=hbase.ascending(-score))

    def reduce(self, player: bytes, scores: Iterator[int], out: Output) -> None:
        for _, score in zip(range(self.job.parameters["places"]), scores, strict=False):
            out.line(b"%b %d" % (player, score))

    def finish_reduce(self, out: Output) -> None:
        log(Level.INFO, (self.job.side_text("title"), self.job.side_text("more"), self.job.parameters["loud"]))


ROWS = {
    "a": [("f:p", 1, "1"), ("f:q", 2, "2"), ("f:q", 1, "old"), ("g:q", 1, "3")],
    "b": [("f:p", 1, "4"), ("f:q", 1, "5"), ("f:r", 1, "6"), ("f:s", 1, "two\nlines")],
    "c": [("f:p", 1, "7")],
}


class SdkTest(unittest.TestCase):
    def test_a_reject_takes_back_only_its_own_cells(self) -> None:
        outcome = run(Wide, [["1", "good"], ["2", "bad"], ["x", "good"], ["0", "good"]])
        self.assertEqual(outcome.cells, ["1 f:0@0 ttl 9 = v", "1 g: DeleteFamily", "4 g: DeleteFamily"])
        self.assertEqual(outcome.rejects, ["as asked", "cells is 'x': invalid literal for int() with base 10: 'x'"])

    def test_a_huge_row_goes_out_in_pieces(self) -> None:
        self.assertEqual(len(run(Wide, [["30000", "good"], ["1", "bad"]]).cells), 30_001)
        with self.assertRaisesRegex(Fail, "too much for a unit test"):
            run(Wide, [["30000", "bad"]])

    def test_rows_are_gathered_or_passed_in_pieces(self) -> None:
        for size in range(1, 6):
            self.assertEqual(run(Print, ROWS, batch_size=size).lines, ["[123]", "[7]"])
        outcome = run(PrintPieces, ROWS, batch_size=3)
        self.assertEqual(outcome.lines, ["[12", "3]", "[7]"])
        self.assertEqual(outcome.rejects, ["an output line has a line feed in it"])

    def test_combining_changes_no_result(self) -> None:
        choose = random.Random(1).choices
        lines = [" ".join(choose(["reject", *map(str, range(40))], k=5)) for _ in range(300)]
        model: dict[str, list[int]] = {}
        for number, line in enumerate(lines, 1):
            for word in line.split() if "reject" not in line else []:
                model.setdefault(word, []).append(number)
        expected = [f"{word} {numbers}" for word, numbers in sorted(model.items())]
        for plugin in Index, CombinedIndex:
            for memory, size in (1, 1), (30_000, 7), (1 << 30, 1000):
                self.assertEqual(run(plugin, lines, memory=memory, batch_size=size).lines, expected)

    def test_ordered_values_parameters_and_side_inputs(self) -> None:
        games = [["al", "-3"], ["bo", "1"], ["al", "7"], ["al", "-9"], ["al", "-4"]]
        for size in range(1, 6):
            outcome = run(Best, games, side_inputs={"title": "\ufeffcup"}, batch_size=size)
            self.assertEqual(outcome.lines, ["al 7", "al -3", "bo 1"])
            self.assertEqual(outcome.counters, {"games": 5})
            self.assertEqual(outcome.log, [(Level.INFO, "('cup', None, False)")])

    def test_mistakes_are_raised_where_they_are_made(self) -> None:
        self.assertRaisesRegex(TypeError, "a list of names", Table, "info")
        self.assertRaisesRegex(TypeError, "a list of names", Input.fields, "user")
        self.assertRaisesRegex(ValueError, "'integer'", Parameter, "places", "int")
        run(Print, {})
        self.assertRaises(TypeError, count, "money", 1.5)

    def test_encodings_are_those_of_hbase(self) -> None:
        self.assertEqual(hbase.INT.to_bytes(-2), b"\xff\xff\xff\xfe")
        self.assertEqual(hbase.BOOLEAN.to_bytes(True), b"\xff")
        self.assertEqual(hbase.LONG.from_bytes(b"\0\0\0\0\0\0\1\2"), 258)
        self.assertRaises(Reject, hbase.LONG.from_bytes, b"258")
        for number, digits in ("0.00", b"\0"), ("1.28", b"\0\x80"), ("-1.28", b"\x80"), ("-1.29", b"\xff\x7f"):
            self.assertEqual(hbase.decimal_to_bytes(Decimal(number)), b"\0\0\0\2" + digits)
            self.assertEqual(str(hbase.decimal_from_bytes(b"\0\0\0\2" + digits)), number)
        self.assertEqual(hbase.salt("ab", 100), bytes([(31 * 31 + 31 * 97 + 98) % 100]))
