"""Everyday work with default settings, beside the plain way of doing it, worst first.

    python -m benchmarks.breadth.breadth [WORD ...]

Words choose the rows whose file, title or public names contain one of them. Each file in `rows/` adds some.
"""

import argparse
import gc
import importlib
import os
import statistics
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.breadth.workload import WORKLOADS, Contest, Turn, Workload
from benchmarks.compare import machine, ratios

# A short turn is repeated until it has taken this long.
LEAST_SECONDS = 0.06
# A round that takes this long, as when scripts import torch, is the last.
LONG_SECONDS = 2
# A plain way that takes this many times as long as the fastest is not timed again.
HOPELESS = 1.5


@dataclass
class Result:
    size: str
    peer: str
    #: By round: how many times as fast as the peer, and as `workers=0`.
    ratios: list[float]
    to_inline: list[float]

    def __str__(self) -> str:
        return f"{self.size}: {_figure(statistics.median(self.ratios))}"


def workloads() -> list[Workload]:
    for path in sorted(Path(__file__).parent.glob("rows/of_*.py")):
        importlib.import_module(f"{__package__}.rows.{path.stem}")
    return WORKLOADS


def cpu_time() -> float:
    """Of this process and all that it has started."""
    living = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    return time.process_time() + sum(os.times()[2:4]) + sum(times.user + times.system for times in living)


def rate(turn: Turn, clock) -> float:
    # The contender before has left the caches cold, and torch's idle threads spin for some milliseconds.
    start, count = clock(), turn()
    if clock() - start < LEAST_SECONDS:
        start, count = clock(), 0
    while (seconds := clock() - start) < LEAST_SECONDS or not count:
        count += turn()
    return count / seconds


def measure(size: str, contest: Contest, rounds: int, clock) -> Result:
    ours = {"stoker": contest.ours} | ({"inline": contest.inline} if contest.inline else {})
    # torch's workers are forked before the others warm up, whose memory would else be copied again on its next use.
    counts = {name: turn() for name, turn in reversed((ours | contest.plain).items())}
    if len(set(counts.values())) > 1:
        raise ValueError(f"the contenders do not do the same work: {counts}")
    turns, rates = ours | contest.plain, {name: [] for name in counts}
    for _ in range(rounds):
        start = time.perf_counter()
        for name, turn in turns.items():
            rates[name].append(rate(turn, clock))
        peers = {name: statistics.median(rates[name]) for name in turns if name not in ours}
        turns = ours | {name: turns[name] for name in peers if peers[name] * HOPELESS > max(peers.values())}
        if time.perf_counter() - start > LONG_SECONDS:
            break
    peer = max(peers, key=peers.get)
    to_inline = ratios(rates["stoker"], rates["inline"]) if contest.inline else []
    return Result(size, peer, ratios(rates["stoker"], rates[peer]), to_inline)


def results_of(work: Workload, rounds: int, clock) -> list[Result]:
    results = []
    for size, argument in work.sizes.items():
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(size, work.build(argument, Path(folder)), rounds, clock))
            # This ends the workers.
            gc.collect()
    return results


def line(work: Workload, results: list[Result]) -> str:
    peers = "; ".join(dict.fromkeys(result.peer for result in results))
    to_inline = [statistics.median(result.to_inline) for result in results if result.to_inline]
    cells = [work.title, *map(str, results), peers, work.goal.ratio, _figure(min(to_inline)) if to_inline else ""]
    return f"| {' | '.join(map(str, cells))} |"


def _figure(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 2 else 1 if ratio < 10 else 0}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, for tuning on a busy machine")
    given = parser.parse_args()
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = os.environ["HF_HUB_OFFLINE"] = "1"
    table, failed = [], []
    for work in workloads():
        names = " ".join([getattr(work.build, "func", work.build).__module__, work.title, *work.covers])
        if any(word in names for word in given.words or [""]):
            start = time.perf_counter()
            try:
                results = results_of(work, given.rounds, cpu_time if given.cpu else time.perf_counter)
            except Exception:
                traceback.print_exc()
                failed.append(work.title)
                continue
            table.append((min(statistics.median(result.ratios) for result in results), line(work, results)))
            print(table[-1][1], f"{time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    print(f"\n## Everyday work\n\n{machine()}\n")
    print("| Work | Small | Large | The plain way | Goal | Against `workers=0` |\n|---|---|---|---|---|---|")
    print(*(text for _, text in sorted(table)), sep="\n")
    sys.exit(f"These rows failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
