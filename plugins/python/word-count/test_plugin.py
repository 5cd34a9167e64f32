import unittest

from plugin import WordCount
from runner_sdk.testing import run


class WordCountTest(unittest.TestCase):
    def test_counts_words_in_byte_order(self) -> None:
        outcome = run(WordCount, ["to be  or\tnot", "To be 成都\u00a0市"])
        self.assertEqual(outcome.lines, ["To\t1", "be\t2", "not\t1", "or\t1", "to\t1", "成都\u00a0市\t1"])
