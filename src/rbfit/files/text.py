"""A file's bytes to text, by lines or by blocks of lines."""

import io
from collections import deque
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from charset_normalizer import from_bytes

from rbfit.errors import InputError

MAX_LINE_CHARACTERS = 20_000_000  # so that a file without line ends cannot fill the memory
SNIFFED_BYTES = 2**24  # the first letter outside ASCII may come late
USUAL_ENCODING = "cp1252"  # of a file that is not in Unicode


class Text:
    """An iterator of lines, each ending in a line feed. `number` is that of the last line read."""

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

    def give_back(self, lines: Sequence[str]) -> None:
        """Push back the most recent lines, so that they are read again."""
        self._returned.extendleft(reversed(lines))
        self.number -= len(lines)

    def block(self, characters: int) -> bytes:
        """About this many characters of whole lines, as UTF-8. Empty at the end of the file."""
        text = "".join([*self._returned, self._read(characters)]).encode(errors="replace")
        self._returned.clear()
        self.number += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        return text

    def _read(self, characters: int) -> str:
        """Read this many characters, and then the rest of the line."""
        try:
            start, end = self._file.read(characters), self._file.readline(MAX_LINE_CHARACTERS)
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not all in {self._file.encoding} ({error}). Name its encoding "
                "with --encoding, or save it as UTF-8."
            ) from None
        if len(end) + len(start) - start.rfind("\n") > MAX_LINE_CHARACTERS:
            raise InputError(
                f"A line of {self.name} passes the limit of {MAX_LINE_CHARACTERS:,} characters."
            )
        return start + (end if (end or start)[-1:] in ("\n", "") else end + "\n")


def encoding_of(file: IO[bytes], name: str, usual: str) -> str:
    """The encoding: by the byte-order mark, or else UTF-8 if that is valid, or else `usual`."""
    start = file.read(SNIFFED_BYTES + 2)
    if len(start) > SNIFFED_BYTES:  # cut at ASCII bytes, so that no character is split
        ends = range(SNIFFED_BYTES, 0, -4)
        start = start[: next((end for end in ends if start[end : end + 2].isascii()), 0)]
    file.seek(0)
    # Tables do not read like natural language, so turn off the library's plausibility check.
    lenient: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": float("inf")}
    candidates = ["utf_8", "utf_16", "utf_32", usual]
    guess = from_bytes(start, cp_isolation=candidates, preemptive_behaviour=False, **lenient).best()
    if guess is None:
        raise InputError(f"{name} is no text in Unicode or {usual}. If it is text, add --encoding.")
    return guess.encoding
