"""How much memory this process may take before it is killed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

# By the controllers that a line of /proc/self/cgroup names: version 2 names none.
LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


@cache
def limit() -> int:
    """In bytes: the machine's memory, or less in a container."""
    return min([psutil.virtual_memory().total, *cgroup_limits(Path("/"))])


def cgroup_limits(root: Path) -> Iterator[int]:
    """Of the process's groups and all those above them. A container sees only some of these."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, own = line.split(":", maxsplit=2)
        for controller in LIMIT_FILES.keys() & controllers.split(","):
            mount, name = LIMIT_FILES[controller]
            group = PurePosixPath(own.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # it is out of sight, or says "max"
                    yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())
