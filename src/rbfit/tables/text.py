"""Keeping the user's text from acting on a terminal or a spreadsheet."""

import re

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
FORMULA = re.compile(r"(?![+-]?[\d.]*(e[+-]?\d+)?$)\s*[=+\-@]")


def printable(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_cell(text: str) -> str:
    return ("'" if FORMULA.match(text) else "") + printable(text)
