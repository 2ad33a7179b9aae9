"""Atomic writes: a failure leaves the existing file intact."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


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


def _opened_like(earlier: Path, draft: str, flags: int) -> int:
    """Open the draft with the existing file's owner and permissions, and never looser ones."""
    if not earlier.exists():
        return os.open(draft, flags, 0o666)
    descriptor, status = os.open(draft, flags, 0o600), earlier.stat()
    with suppress(OSError, AttributeError):  # only some users and systems can change owners
        os.chown(draft, -1, status.st_gid)
        os.chown(draft, status.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copymode(earlier, draft)
    return descriptor
