import unittest

from plugin import OrderHistory
from runner_sdk.testing import run


class OrderHistoryTest(unittest.TestCase):
    def test_copies_the_newest_cells_under_the_new_key(self) -> None:
        order = [("info:user_id", 5, "用户12"), ("info:date", 6, "2015-03-01"), ("info:date", 2, "2015-01-01")]
        expected = [
            "21户用_2015-03-01_1001 order:order_id@6 = 1001",
            "21户用_2015-03-01_1001 order:date@6 = 2015-03-01",
            "21户用_2015-03-01_1001 order:user_id@5 = 用户12",
        ]
        self.assertEqual(run(OrderHistory, {"1001": order}).cells, expected)

    def test_rejects_orders_that_have_no_one_key(self) -> None:
        orders = {"1": [("info:date", 1, "2015-03-01")], "2": [("a:date", 1, "2015"), ("b:date", 1, "2016")]}
        expected = ["user_id is missing or empty", "the qualifier date is in two families"]
        self.assertEqual(run(OrderHistory, orders).rejects, expected)
