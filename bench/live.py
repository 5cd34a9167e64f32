"""Jobs on a real HBase, which shares the machine with them. `scripts/bench` stops it."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from . import bills
from .measure import Command, run
from .results import Outcome, faster
from .track import DATE, PEER, PEER_COMPRESSED, RUNNER, TIMESTAMP, Entrant, Track, plugin

BILL_COLUMNS = (
    "HBASE_ROW_KEY,info:00_selfnumber,info:01_day,info:02_hour,info:03_duration,info:04_calltype,info:05_targetnumber,"
    "info:06_address,info:07_longdtype,info:08_basecost,info:09_longdcost,info:10_infocost,info:11_privilege"
)
FIRST_ORDER = 1_000_000_000


@functools.cache
def cluster_port() -> int:
    """Starts the cluster on first use."""
    run([PEER, "start", "2"])
    return int(os.environ["PEER_PORT"])


def url(table_name: str) -> str:
    return f"hbase://127.0.0.1:{cluster_port()}/{table_name}"


@contextmanager
def table(name: str, family: str, splits: Sequence[str]) -> Iterator[None]:
    cluster_port()
    run([PEER, "create", name, family, *(f"@{split}" for split in splits)])
    try:
        yield
    finally:
        run([PEER, "drop", name])


def into_table(name: str, commands: Sequence[Command], family: str, splits: Sequence[str]) -> Entrant:
    """A program that fills the new table `target`."""
    return Entrant(
        name, commands, lambda: run([PEER, "digest", "table", "target"]), lambda: table("target", family, splits)
    )


def line_splits(rows: int) -> list[str]:
    """A region for each core, cut where the Java peer cuts its files, so that it need not split any to load them."""
    keys, cores = sorted(map(str, range(1, rows + 1))), len(os.sched_getaffinity(0))
    return [keys[rows * part // cores] for part in range(1, cores)]


def importtsv(track: Track) -> Outcome:
    """5M bills to plain files, beside HBase's ImportTsv"""
    rows = track.scaled(bills.ROWS)
    text = track.generated("bill", rows)
    settings = {"columns": BILL_COLUMNS, "separator": ",", "timestamp": TIMESTAMP, "bulk.output": track.output}
    options = [f"-Dimporttsv.{name}={value}" for name, value in settings.items()]
    with table("tsv", "info", line_splits(rows)):
        ours = track.to_hfiles("runner", [RUNNER, "importtsv", *options, url("tsv"), text])
        runner, hbase = track.race(ours, track.peer("bill-importtsv", text, "tsv"))
    return Outcome([runner, hbase], [faster(runner, hbase, 12)])


def bill(track: Track) -> Outcome:
    """5M bills from HDFS into a live table, beside tuned Java (from the local disk) and completebulkload"""
    rows = track.scaled(bills.ROWS)
    text = track.generated("bill", rows)
    on_hdfs = f"hdfs://127.0.0.1:{cluster_port() + 20}/bill.txt"
    run([PEER, "dfs", "-put", text, on_hdfs])
    ours = track.job(plugin("bill"), on_hdfs, url("target"), "--param", f"date={DATE}")
    theirs: list[Command] = [
        [PEER, "bill-java", text, track.output, PEER_COMPRESSED],
        [PEER, "load", "target", f"file://{track.output}"],
    ]
    family = "info,COMPRESSION=SNAPPY,DATA_BLOCK_ENCODING=FAST_DIFF"
    splits = [DATE + line for line in line_splits(rows)]
    runner, java = track.race(
        into_table("runner", [ours], family, splits), into_table("bill-java, load", theirs, family, splits)
    )
    return Outcome([runner, java], [faster(runner, java, 4)])


def orders(track: Track) -> Outcome:
    """2M orders from a live table to another, beside a TableMapper"""
    rows = track.scaled(2_000_000)
    files = track.generated("orders", rows)
    ours = track.job(plugin("order-history"), url("source"), url("target"))
    splits = ["25", "5", "75"]
    with table("source", "info", [str(FIRST_ORDER + rows * part // 4) for part in (1, 2, 3)]):
        run([PEER, "load", "source", f"file://{files}"])
        # A first scan warms the region servers' compiler for whoever comes first.
        run([PEER, "digest", "table", "source"])
        runner, hadoop = track.race(
            into_table("runner", [ours], "order", splits),
            into_table("orders-mapreduce", [[PEER, "orders-mapreduce", "source", "target"]], "order", splits),
        )
    return Outcome([runner, hadoop], [faster(runner, hadoop, 5)])
