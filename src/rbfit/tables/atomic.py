"""Atomic writes: a failure leaves the existing file intact."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from rbfit.errors import warn
from rbfit.tables.permissions import allowed_mode, sources


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device must not be replaced
        with open(path, "wb") as file:
            yield file
        return
    destination = Path(path).resolve()
    draft = destination.with_name(f".{uuid4().hex}.part")
    try:
        with open(draft, "xb", opener=partial(_opened_like, destination)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _opened_like(destination: Path, draft: str, flags: int) -> int:
    """Open the draft with the owner and permissions of the file that it replaces. A new file gets
    the umask's permissions, less any that the input files do not grant."""
    if is_replaced := destination.exists():
        status = destination.stat()
    else:  # an empty file shows what the umask and the folder give
        Path(draft).touch(exist_ok=False)
        status = os.stat(draft)
        os.unlink(draft)
    mode, allowed = stat.S_IMODE(status.st_mode), allowed_mode(destination, status.st_gid)
    if is_replaced and sources.get() and mode & ~allowed & (stat.S_IRGRP | stat.S_IROTH):
        warn(
            f"{destination.name} keeps its permissions, so more users can read it than can read "
            "the files that it is made from."
        )
    descriptor = os.open(draft, flags, 0o600)
    with suppress(OSError, AttributeError):  # only some users and systems can change owners
        os.chown(draft, -1, status.st_gid)
        os.chown(draft, status.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions
        os.chmod(draft, mode if is_replaced else mode & allowed)
    return descriptor
