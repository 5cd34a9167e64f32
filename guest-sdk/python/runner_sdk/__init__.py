"""Write a plugin for `runner` as a function of one record.

Subclass `Map`, or `MapReduce` for a job with a shuffle, in a file `plugin.py`, and mark the class with `@export`.
"""

from .description import Description, Input, Lines, Parameter, SideInput, Table
from .errors import Fail, Reject
from .host import Level, count, log
from .job import Job
from .output import Output, RowWriter
from .pairs import Pairs
from .plugin import Map, MapReduce, export
from .records import Cell, Record, Row, words

__all__ = [
    "Cell",
    "Description",
    "Fail",
    "Input",
    "Job",
    "Level",
    "Lines",
    "Map",
    "MapReduce",
    "Output",
    "Pairs",
    "Parameter",
    "Record",
    "Reject",
    "Row",
    "RowWriter",
    "SideInput",
    "Table",
    "count",
    "export",
    "log",
    "words",
]
