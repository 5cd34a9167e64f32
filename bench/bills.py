"""The bill job, from a text file to a folder of HFiles."""

from pathlib import Path

from .measure import run
from .results import Outcome, at_most, faster, within_a_gigabyte
from .track import COMPRESSED, DATE, PEER, PEER_COMPRESSED, Entrant, Track, plugin

ROWS = 5_000_000


def ours(track: Track, text: Path, *options: str, name: str = "runner", component: Path | None = None) -> Entrant:
    command = track.job(component or plugin("bill"), text, track.output, "--param", f"date={DATE}", *options)
    return track.to_hfiles(name, command)


def right_digest(text: Path) -> str:
    return run([PEER, "digest", "bill", text])


def compressed(track: Track) -> Outcome:
    """5M bills to SNAPPY, FAST_DIFF files, beside tuned Java"""
    text = track.generated("bill", track.scaled(ROWS))
    runner, java = track.race(ours(track, text, *COMPRESSED), track.peer("bill-java", text, PEER_COMPRESSED))
    return Outcome([runner, java], [faster(runner, java, 4), within_a_gigabyte(runner)])


def plain(track: Track) -> Outcome:
    """5M bills to plain files, beside tuned Java and the bare disk"""
    text = track.generated("bill", track.scaled(ROWS))
    runner, java = track.race(ours(track, text), track.peer("bill-java", text))
    size = [f"count={runner.output_bytes}", "iflag=count_bytes"]
    [disk] = track.race(Entrant("dd", [["dd", "if=/dev/zero", f"of={track.output}", "bs=1M", *size, "conv=fsync"]]))
    limit = runner.map_seconds + 1.2 * disk.seconds
    return Outcome([runner, java, disk], [at_most("seconds, against map stage + 1.2 dd", runner.seconds, limit)])


def small(track: Track) -> Outcome:
    """1,000 bills, which shows the cost of starting"""
    text = track.generated("bill", 1000)
    runner, java = track.race(ours(track, text), track.peer("bill-java", text))
    return Outcome([runner, java], [at_most("seconds", runner.seconds, 0.1)])


def large(track: Track) -> Outcome:
    """50M bills in 512 MB, beside 5M"""
    timings = []
    for name, times in (("runner, 5M", 1), ("runner, 50M", 10)):
        text = track.generated("bill", times * track.scaled(ROWS))
        entrant = ours(track, text, "--memory", "512M", *COMPRESSED, name=name)
        timings += track.race(entrant, expected=right_digest(text))
    few, many = timings
    slowdown = at_most("time a row, against 5M", many.seconds / 10 / few.seconds, 1.3)
    return Outcome(timings, [slowdown, at_most("peak memory, against --memory", many.peak_bytes / (512 << 20), 1.25)])


def frameworks(track: Track) -> Outcome:
    """5M bills to SNAPPY, FAST_DIFF files, beside Spark and MapReduce"""
    run([PEER, "setup"])
    text = track.generated("bill", track.scaled(ROWS))
    peers = [track.peer(verb, text, PEER_COMPRESSED) for verb in ("bill-spark", "bill-mapreduce")]
    return Outcome(track.race(ours(track, text, *COMPRESSED), *peers), [])
