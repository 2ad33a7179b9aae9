"""Saying what a fit is doing."""

import sys
from time import monotonic


class Progress:
    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.start = monotonic()

    def __call__(self, message: str) -> None:
        if self.verbose:
            print(f"{monotonic() - self.start:6.1f} s  {message}", file=sys.stderr, flush=True)
