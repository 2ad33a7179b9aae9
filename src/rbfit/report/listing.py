"""A table on the page."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    title: str
    reading: str
    header: list[str]
    rows: list[list[str]]
