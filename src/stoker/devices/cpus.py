"""How many cores this rank may use."""

import math
import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from time import monotonic

from stoker.devices.ranks import ranks_on_this_machine


def cpu_share() -> int:
    """This rank's part of the cores that affinity and the container's quota allow."""
    ranks, machine = ranks_on_this_machine(), os.cpu_count() or 1
    own = set(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(machine))
    # Cores that were inherited, as under taskset or in a container, are every rank's. Others were given to this one,
    # though binding to a socket gives several ranks the same.
    shared = max(len(own), machine) if ranks > 1 and own != launchers_cores() else len(own)
    return max(1, min(len(own), math.ceil(min(shared, _lately(cgroup_quota, int(monotonic())))) // ranks))


@lru_cache(maxsize=1)
def _lately(read: Callable[[], float], second: int) -> float:
    """Read at most once a second: the quota's files take longer than all the rest of making a loader."""
    return read()


def launchers_cores() -> set[int]:
    """The cores that the parent process may use, or all of them where that is hidden."""
    found = re.search(r"Cpus_allowed:\s*([0-9a-f,]+)", _text(Path(f"/proc/{os.getppid()}/status")))
    mask = int(found[1].replace(",", ""), 16) if found else -1
    return {core for core in range(os.cpu_count() or 1) if mask >> core & 1}


def cgroup_quota(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """The tightest CPU quota on this process's control groups and those above them, in cores."""
    groups = {root: "", root / "cpu": ""}
    for controllers, group in re.findall(r"^\d+:(.*?):/(.*)$", _text(membership), re.MULTILINE):
        if not controllers:
            groups[root] = group
        elif "cpu" in controllers.split(","):
            # Version 1 mounts each set of controllers under its own name, mostly with a link called "cpu".
            groups[root / controllers] = groups[root / "cpu"] = group
    folders = [mount / above for mount, group in groups.items() for above in (Path(group), *Path(group).parents)]
    limits = [
        " ".join(_text(folder / name) for name in names).split()
        for folder in folders
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    ]
    set_limits = [words for words in limits if len(words) == 2 and words[0].isdigit()]
    return min((int(quota) / int(period) for quota, period in set_limits), default=math.inf)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
