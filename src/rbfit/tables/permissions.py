"""Who may read a written file: nobody who could not read the files that it was made from."""

import os
import stat
import sys
from contextvars import ContextVar
from pathlib import Path

OWNER, GROUP, OTHERS = stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO

# The files that the running command reads, with "-" for standard input. Empty in library use.
sources: ContextVar[tuple[Path, ...]] = ContextVar("sources", default=())


def allowed_mode(destination: Path, group_id: int) -> int:
    """The mode bits allowed to a file of this group. Only the owner's if no source is known."""
    allowed = OWNER | GROUP | OTHERS if sources.get() else OWNER
    for source in sources.get():
        allowed &= _admitted(source, stat.S_IROTH, group_id)
        if source.is_file() or source.is_dir():
            # A closed folder guards the source, and the destination too if that lies in it.
            for folder in set(source.resolve().parents) - set(destination.parents):
                allowed &= _admitted(folder, stat.S_IXOTH, group_id)
    return allowed


def _admitted(path: Path, right: int, group_id: int) -> int:
    """The mode bits of the user classes that have `right`, which is given as an S_I?OTH bit."""
    try:
        status = os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
    except OSError:  # it was removed after it was read
        return OWNER
    if not status.st_mode & (right << 3):
        return OWNER
    if status.st_mode & right:
        return OWNER | GROUP | OTHERS
    return OWNER | GROUP if status.st_gid == group_id else OWNER
