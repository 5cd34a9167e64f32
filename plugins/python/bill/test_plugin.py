import unittest

from plugin import Bill
from runner_sdk.testing import run

CALL = "7;13533214259;2014-02-06;03:12:30;1541;被叫;18023318475;成都;本地;0,96;;1.50;无"


class BillTest(unittest.TestCase):
    def test_stores_twelve_cells_under_the_date_line_and_batch(self) -> None:
        cells = run(Bill, [CALL.split(";")], parameters={"date": "20140401", "batch": "b"}).cells
        self.assertEqual(len(cells), 12)
        self.assertEqual(cells[8:10], ["201404017_b info:08_basecost = 0.96", "201404017_b info:09_longdcost = "])

    def test_an_ambiguous_cost_rejects_the_whole_call(self) -> None:
        outcome = run(Bill, [CALL.replace("0,96", "1,234").split(";")])
        self.assertEqual(outcome.rejects, ['08_basecost: "1,234" is ambiguous: write 1234 or 1.234'])
        self.assertEqual(outcome.cells, [])
