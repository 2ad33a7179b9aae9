"""A file's bytes to text, by lines or by blocks of lines."""

import io
from collections import deque
from collections.abc import Iterable
from typing import IO

import charset_normalizer
import numpy as np

from rbfit.errors import InputError

MOST_LINE_CHARACTERS = 20_000_000
SNIFFED_MEGABYTES = 16
USUAL_ENCODING = "cp1252"  # of a file that is not in Unicode


class Text:
    """Every line ends in one line feed. `number` is that of the last line taken."""

    def __init__(self, file: IO[bytes], name: str, encoding: str) -> None:
        try:
            self._file = io.TextIOWrapper(file, encoding)
        except LookupError:
            raise InputError(f"{encoding!r} is no encoding of text. One is cp1250.") from None
        self.name, self.number, self._returned = name, 0, deque[str]()

    def __iter__(self) -> "Text":
        return self

    def __next__(self) -> str:
        if not (line := self._returned.popleft() if self._returned else self._read(0)):
            raise StopIteration
        self.number += 1
        return line if self.number > 1 else line.removeprefix("\ufeff")

    def give_back(self, lines: Iterable[str]) -> None:
        """The last lines that were taken will come again."""
        for line in reversed(list(lines)):
            self._returned.appendleft(line)
            self.number -= 1

    def block(self, characters: int) -> bytes:
        """Whole lines in UTF-8, of about this length together. At the end, none."""
        text = "".join([*self._returned, self._read(characters)]).encode(errors="replace")
        self._returned.clear()
        self.number += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        return text

    def _read(self, characters: int) -> str:
        """So many, and the rest of that line."""
        try:
            start, end = self._file.read(characters), self._file.readline(MOST_LINE_CHARACTERS)
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not all in {self._file.encoding} ({error}). Name its encoding "
                "with --encoding, or save it as UTF-8."
            ) from None
        if len(end) + len(start) - start.rfind("\n") > MOST_LINE_CHARACTERS:
            raise InputError(
                f"A line of {self.name} passes the limit of {MOST_LINE_CHARACTERS:,} characters."
            )
        return start + (end if (end or start)[-1:] in ("\n", "") else end + "\n")


def encoding_of(file: IO[bytes], name: str, usual: str) -> str:
    chunks = (file.read(2**20) for _ in range(SNIFFED_MEGABYTES))
    start = b"".join(chunk for chunk in chunks if not chunk.isascii())  # which tells nothing
    start = start[: start.rfind(b"\n")] if file.read(1) else start
    file.seek(0)
    # With no threshold, any valid text passes, however unlike a language it is.
    found = charset_normalizer.from_bytes(
        start, cp_isolation=["utf_8", "utf_16", usual], threshold=float("inf")
    )
    if not found:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or {usual}, nor a known format. If it is other "
            "text, add --encoding."
        )
    return min((match.encoding for match in found), key=lambda encoding: encoding != "utf_8")
