"""Comparing the user's text, and keeping it from acting on a terminal or a spreadsheet."""

import re
import unicodedata

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
FORMULA = re.compile(r"(?![+-]?[\d., ]*([eE][+-]?\d+)?%?$)\s*[=+\-@]")


def folded(text: str) -> str:
    """The same for spellings that differ in case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def printable(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_cell(text: str) -> str:
    return ("'" if FORMULA.match(text) else "") + printable(text)
