"""Whether validation shows a model to be better than a constant, and how far to trust it."""

from dataclasses import dataclass

import numpy as np

from rbfit.likelihoods.likelihood import Likelihood, OutOfFold
from rbfit.planning.splits import held_together

# In standard errors of the gain over the constant. Tuning on the same rows adds some by luck.
CLEAR_EVIDENCE = 1.5
TRUSTED_BETWEEN = (-0.5, 1.0)  # the evidence over which the model's share rises to 1
PLAIN_RATIO = 0.5  # a lower cost ratio is skill, though outliers may hide it from a paired test
MIN_GAIN = 1e-3  # a floor on the standard error, so that a tiny but steady gain is no skill
MIN_TRUST = 0.01  # which moves no prediction to speak of, and keeps the order of the rows

NO_SKILL = (
    "The model has no validated skill: on rows that it had not seen, it was not clearly better "
    "than always predicting {}."
)


@dataclass(frozen=True)
class Skill:
    ratio: float  # the model's cost over the constant's
    evidence: float  # its gain over the constant, in standard errors

    @classmethod
    def of(
        cls, likelihood: Likelihood, model: OutOfFold, constant: OutOfFold, inflation: float = 1.0
    ) -> "Skill":
        """A paired test of the costs, with the model's errors multiplied by `inflation`."""
        rows = model.rows
        costs = inflation**2 * likelihood.costs(model)
        baseline = likelihood.constant_costs(constant)
        share = rows.weight / rows.weight.sum()
        if not np.ptp(rows.y, axis=0).any():  # there was nothing to learn, or to show it on
            return cls(0.0, np.inf)
        gain, total = share @ (baseline - costs), share @ baseline
        deviations = np.bincount(held_together(rows), share * (baseline - costs - gain))
        noise = np.sqrt(np.square(deviations).sum() * len(deviations) / max(len(deviations) - 1, 1))
        return cls(float(1 - gain / total), float(gain / max(noise, MIN_GAIN * total)))

    @property
    def is_shown(self) -> bool:
        return self.evidence >= CLEAR_EVIDENCE or self.ratio < PLAIN_RATIO

    @property
    def trust(self) -> float:
        """The model's share in a blend with the constant."""
        share = float(np.interp(self.evidence, TRUSTED_BETWEEN, [MIN_TRUST, 1]))
        return 1.0 if self.is_shown else share


def no_skill(classifies: bool) -> str:
    return NO_SKILL.format("each class's share of the rows" if classifies else "the mean")
