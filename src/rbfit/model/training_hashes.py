"""Recognizing training rows, so that they are not taken for a test."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from rbfit.arrays import Array

MAX_HASHES = 4096  # the smallest are kept, as a sample that takes 32 kB of the file
SIGNIFICANCE = 1e-4  # of the binomial test that matches are more than chance


@dataclass(frozen=True, eq=False)
class Seen:
    """The smallest `row_hashes` of the training rows, which makes them a uniform sample. They cover
    the used columns and the target, with unknown levels as gaps."""

    hashes: Array  # sorted
    repeats: float  # the share of training rows that have a copy: fresh rows match that often too

    @classmethod
    def learn(cls, hashes: Array, copies: Array | None = None) -> "Seen":
        distinct, counts = np.unique(hashes, return_counts=True)
        if copies is not None:
            counts = np.bincount(np.searchsorted(distinct, hashes), copies)
        return cls(distinct[:MAX_HASHES].copy(), float(counts[counts > 1].sum() / counts.sum()))

    def is_new(self, hashes: Array) -> Array:
        """Which rows were surely not in training. Those above a full sample's range are False."""
        can_tell = hashes <= self.hashes[-1] if len(self.hashes) == MAX_HASHES else True
        return can_tell & ~np.isin(hashes, self.hashes)

    def share(self, hashes: Array) -> float:
        """The share of these rows that were in training, or 0 if chance explains the matches."""
        if len(self.hashes) == MAX_HASHES:
            hashes = hashes[hashes <= self.hashes[-1]]
        matches = int(np.isin(hashes, self.hashes).sum())
        chance = min(1, self.repeats + 3 * (self.repeats / len(self.hashes)) ** 0.5)  # at most
        if not matches or (chance and bdtrc(matches - 1, len(hashes), chance) > SIGNIFICANCE):
            return 0.0
        return matches / len(hashes)
