"""How much memory and how many processors this process can really use."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# For versions 2 and 1 of control groups: the file with the limit, and the line of memory.stat
# with the memory in use that cannot be reclaimed.
_MEMORY_FILES = {"memory.max": "anon", "memory.limit_in_bytes": "total_rss"}


def available_memory() -> int:
    """Bytes that can still be allocated, by the machine, the container and the process's limits."""
    room = [psutil.virtual_memory().available, *_room_in_limits(), *room_in_groups(_groups())]
    return max(0, min(room))


def available_processors() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *processors_in_groups(_groups())])


def room_in_groups(groups: list[Path]) -> Iterator[int]:
    for group in groups:
        for limit_file, used_key in _MEMORY_FILES.items():
            with suppress(OSError, ValueError, KeyError):  # No such file, or "max".
                limit = int((group / limit_file).read_text())
                lines = (group / "memory.stat").read_text().splitlines()
                yield limit - int(dict(line.split() for line in lines)[used_key])


def processors_in_groups(groups: list[Path]) -> Iterator[int]:
    for group in groups:
        with suppress(OSError, ValueError):
            quota, period = (group / "cpu.max").read_text().split()
            yield math.ceil(int(quota) / int(period))


def _room_in_limits() -> Iterator[int]:
    used = psutil.Process().memory_info()
    data = getattr(used, "data", used.rss)
    for kind, in_use in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - in_use


def _groups() -> list[Path]:
    """The control groups that hold this process, and their ancestors. Any of them may limit it."""
    groups: list[Path] = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):
            own = Path(name.lstrip("/"))
            groups += [CGROUPS / controller / group for group in (own, *own.parents)]
    return groups
