"""The word-count job, from text to text."""

import hashlib

from .measure import run
from .results import Outcome, faster
from .track import PEER, Entrant, Track, files_in, plugin


def natural(track: Track) -> Outcome:
    """1 GB of 500,000 distinct words with the frequencies of real text, beside DuckDB and Spark SQL"""
    return count(track, "words")


def flat(track: Track) -> Outcome:
    """The same with all words equally frequent, which is harder on a hash table"""
    return count(track, "flat-words")


def count(track: Track, kind: str) -> Outcome:
    run([PEER, "setup"])
    text = track.generated(kind, track.scaled(10_000_000))

    def digest() -> str:
        lines = b"".join(part.read_bytes() for part in files_in(track.output))
        return f"{len(lines.splitlines())} lines {hashlib.sha256(lines).hexdigest()[:16]}"

    runner, *peers = track.race(
        Entrant("runner", [track.job(plugin("word-count"), text, track.output)], digest),
        *(Entrant(verb, [[PEER, verb, text, track.output]], digest) for verb in ("words-duckdb", "words-spark")),
    )
    return Outcome([runner, *peers], [faster(runner, min(peers, key=lambda peer: peer.seconds), 2)])
