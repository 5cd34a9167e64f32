"""Loads a day's file of phone calls into the table `bill`."""

import re
from decimal import Decimal

from runner_sdk import Description, Fail, Input, Job, Map, Output, Parameter, Record, Reject, Table, export

COLUMNS = (
    "00_selfnumber",
    "01_day",
    "02_hour",
    "03_duration",
    "04_calltype",
    "05_targetnumber",
    "06_address",
    "07_longdtype",
    "08_basecost",
    "09_longdcost",
    "10_infocost",
    "11_privilege",
)
COSTS = slice(8, 11)
PHONE_NUMBERS = (0, 5)

PLAIN = r"(?:[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))?"
ALL_PLAIN = re.compile(";".join([PLAIN] * 3))
EXPONENT = re.compile(r"([+-]?)([0-9](?:[.,][0-9]*)?[Ee]([+-]?[0-9]+))")
ROUNDED = re.compile(r"[Ee]\+[0-9]{2}\Z")
DECIMAL_POINT = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
DECIMAL_COMMA = re.compile(r"[+-]?([1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?|[0-9]+,[0-9]*|,[0-9]+)")


@export
class Bill(Map):
    description = Description(
        "bill",
        Input.fields(["line", *COLUMNS]),
        Table(["info"], default_table="bill", unique_keys=True, new_rows=True),
        about="Loads phone calls, keyed by date and line number",
        parameters=[
            Parameter("date", "date", "The day that starts each row key", default_today=True),
            Parameter("batch", "text", "Ends each row key, for a second file of one day", optional=True),
        ],
    )

    def setup(self, job: Job) -> None:
        self.date = job.parameters["date"]
        batch = job.parameters.get("batch")
        if batch == "":
            raise Fail("the parameter `batch` is empty: give it a value, or leave it out")
        self.suffix = f"_{batch}" if batch else ""

    def map(self, call: Record, out: Output) -> None:
        line, values = call[0], call[1:]
        if not (line.isascii() and line.isdigit()):
            raise Reject(f'the line number "{line}" is not digits')
        for place in PHONE_NUMBERS:
            if "+" in (number := values[place]) and ROUNDED.search(number):
                raise Reject(f'{COLUMNS[place]}: a spreadsheet has rounded "{number}"; save the column as text')
        if not ALL_PLAIN.fullmatch(";".join(values[COSTS])):
            values[COSTS] = map(normalise, COLUMNS[COSTS], values[COSTS])
        out.row(f"{self.date}{line}{self.suffix}").put_all("info", COLUMNS, values)


def normalise(column: str, cost: str) -> str:
    """The cost with a decimal point, and no thousands separators or exponent. An empty cost stays empty."""
    if re.fullmatch(PLAIN, cost):
        return cost
    if (parts := EXPONENT.fullmatch(cost)) and -128 <= float(parts[3]) < 128:
        return f"{parts[1]}{Decimal(parts[2].replace(',', '.')):f}"
    readings = [cost.replace(",", "")] if DECIMAL_POINT.fullmatch(cost) else []
    if DECIMAL_COMMA.fullmatch(cost):
        readings.append(cost.replace(".", "").replace(",", "."))
    if len(readings) != 1:
        problem = f"ambiguous: write {' or '.join(readings)}" if readings else "not a number"
        raise Reject(f'{column}: "{cost}" is {problem}')
    return readings[0]
