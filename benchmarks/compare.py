"""Timing contenders side by side.

A shared machine's speed drifts, so contenders take turns, and each ratio is taken within a round.
"""

import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from stoker.devices.cpus import cpu_share

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

# The index of JPEGs outlasts a run, and would make a first epoch a later one.
if "STOKER_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["STOKER_CACHE"] = _cache.name


def race(contenders: dict[str, Callable[[], int]], rounds: int = 5, warm_up: bool = True) -> dict[str, list[float]]:
    """Each contender does its work and returns how many samples that was. Gives samples a second, by round."""
    if warm_up:
        for run in contenders.values():
            run()
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            count = run()
            rates[name].append(count / (time.perf_counter() - start))
    return rates


def spread(values: list[float], digits: int = 0) -> str:
    """The median, then the lowest and the highest."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def ratios(ours: list[float], theirs: list[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


def report(title: str, rates: dict[str, list[float]], ours: str = "stoker", unit: str = "Samples") -> None:
    """Print a Markdown table of the rates, and of how many times as fast `ours` is."""
    print(f"\n## {title}\n\n{machine()}\n\n| Loader | {unit} a second | {ours}'s ratio |\n|---|---|---|")
    for name, values in rates.items():
        print(f"| {name} | {spread(values)} | {'' if name == ours else spread(ratios(rates[ours], values), 2)} |")


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{cpu_share()} cores of {name}, Python {platform.python_version()}"
