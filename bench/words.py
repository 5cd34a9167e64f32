"""The word-count job, from text to text."""

import hashlib

from .measure import run
from .results import Outcome, faster
from .track import PEER, Entrant, Track, files_in, plugin


def count(track: Track) -> Outcome:
    """1 GB of text with 500,000 distinct words, beside DuckDB and Spark SQL"""
    run([PEER, "setup"])
    text = track.generated("words", track.scaled(10_000_000))

    def digest() -> str:
        lines = b"".join(part.read_bytes() for part in files_in(track.output))
        return f"{len(lines.splitlines())} lines {hashlib.sha256(lines).hexdigest()[:16]}"

    runner, *peers = track.race(
        Entrant("runner", [track.job(plugin("word-count"), text, track.output)], digest),
        *(Entrant(verb, [[PEER, verb, text, track.output]], digest) for verb in ("words-duckdb", "words-spark")),
    )
    return Outcome([runner, *peers], [faster(runner, min(peers, key=lambda peer: peer.seconds), 2)])
