"""How much memory this process may take before it is killed."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

# By the controllers that a line of /proc/self/cgroup names: version 2 names none.
LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def limit() -> int:
    """In bytes: the machine's memory, or less in a container or under `ulimit`."""
    return min([_physical_limit(), *_left_by_ulimit()])


@cache
def _physical_limit() -> int:
    return min([psutil.virtual_memory().total, *cgroup_limits(Path("/"))])


def _left_by_ulimit() -> Iterator[int]:
    """`ulimit -v` and `-d` count address space, of which libraries and threads reserve hundreds of
    megabytes that they never touch. So what is taken already is deducted."""
    if sys.platform == "linux":
        import resource

        for kind, usage in [(resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")]:
            if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield max(1, most - getattr(psutil.Process().memory_info(), usage))


def cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of the process's cgroups and their ancestors, where they are visible."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group_path = line.split(":", maxsplit=2)
        for controller in LIMIT_FILES.keys() & controllers.split(","):
            mount, name = LIMIT_FILES[controller]
            group = PurePosixPath(group_path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # it is out of sight, or says "max"
                    yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())
