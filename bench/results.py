"""What a case found, and the tables that show it."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """One run of one program."""

    program: str
    seconds: float
    peak_bytes: int
    output_bytes: int
    map_seconds: float


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    goal: str
    met: bool


@dataclass(frozen=True)
class Outcome:
    timings: list[Timing]
    targets: list[Target]


def at_most(what: str, value: float, limit: float) -> Target:
    return Target(what, value, f"at most {limit:.3g}", value <= limit)


def faster(ours: Timing, peer: Timing, times: float) -> Target:
    ratio = peer.seconds / ours.seconds
    return Target(f"times as fast as {peer.program}", ratio, f"at least {times:g}", ratio >= times)


def within_a_gigabyte(ours: Timing) -> Target:
    return at_most("peak memory in GB", ours.peak_bytes / 1e9, 1)


def print_results(outcomes: dict[str, Outcome], scale: float, runs: int) -> None:
    print(
        f"\n{len(os.sched_getaffinity(0))} cores, scale {scale:g}, median of {runs} run(s), the same cells in each case"
    )
    times = [["Case", "Program", "Seconds", "Times the first", "Peak MB", "Output MB"]]
    targets = [["Case", "Measure", "Value", "Target", "Result"]]
    for case, outcome in outcomes.items():
        for timing in outcome.timings:
            ratio = timing.seconds / outcome.timings[0].seconds
            sizes = [f"{size / 1e6:.0f}" if size else "" for size in (timing.peak_bytes, timing.output_bytes)]
            times.append([case, timing.program, f"{timing.seconds:.3f}", f"{ratio:.2f}", *sizes])
        for target in outcome.targets:
            targets.append([case, target.what, f"{target.value:.3g}", target.goal, "met" if target.met else "MISSED"])
    print_table(times)
    print_table(targets)
    if scale != 1:
        print("\nThe targets are set for scale 1: at this scale, they say nothing.")


def print_table(rows: list[list[str]]) -> None:
    """In Markdown."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
