"""Training scripts with only the loader's import changed: `python -m benchmarks.scripts.scripts [NAME ...]`.

Each turn is one whole epoch, so both loaders pay for starting their workers. Each round starts from an empty index of
JPEG blocks, and torch's epoch lies between stoker's first and second.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

import stoker.torch
from benchmarks.compare import machine, ratios, spread
from benchmarks.peers import BATCH
from benchmarks.scripts.pipelines import SCRIPTS
from stoker.devices.cpus import cpu_share

ROUNDS = int(os.environ.get("ROUNDS", 3))


def rate(loader):
    start = time.perf_counter()
    for _ in loader:
        pass
    return len(loader.dataset) / (time.perf_counter() - start)


def compare(scratch, title, target, dataset, options):
    options = {"batch_size": BATCH, "shuffle": True, "num_workers": cpu_share(), **options}
    theirs = torch.utils.data.DataLoader(options.pop("theirs", dataset), **options)
    rounds = []
    for _ in range(ROUNDS):
        os.environ["STOKER_CACHE"] = tempfile.mkdtemp(dir=scratch)
        ours = stoker.torch.DataLoader(dataset, **options)
        rounds.append([rate(ours), rate(theirs), rate(ours)])
    first, torchs, later = zip(*rounds, strict=True)
    cells = [f"{statistics.median(torchs):,.0f}", spread(ratios(first, torchs), 2), spread(ratios(later, torchs), 2)]
    print(f"| {title} | {' | '.join(cells)} | {target} |", flush=True)
    return ours.explain()


def main():
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = os.environ["HF_HUB_OFFLINE"] = "1"
    print(f"\n## Training scripts on the drop-in\n\n{machine()}\n")
    print("| Script | torch's samples a second | First epoch | Later epochs | Target |\n|---|---|---|---|---|")
    explanations = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or SCRIPTS:
            title, target, make = SCRIPTS[name]
            explanations[name] = compare(scratch, title, target, *make(Path(scratch)))
    print("", *(f"- {name}: {text}" for name, text in explanations.items()), sep="\n")


if __name__ == "__main__":
    main()
