"""A model's errors along each of its hyper-parameters."""

from dataclasses import dataclass
from math import ceil, floor, log

import numpy as np

from rbfit.arrays import Array
from rbfit.assess.refits import Change, Refits
from rbfit.kernels import Monomials, Polynomial

MAX_STEPS = 12  # of a curve. Each is a refit.
MAX_MONOMIALS, MAX_PROTOTYPES = 500, 1000  # a refit may exceed these only if the model does
ROW_SHARES = (0.125, 0.25, 0.5, 1.0)  # doublings, since the advice is about the last one


@dataclass(frozen=True, eq=False)
class Curve:
    """Errors at increasing `values` of a hyper-parameter. The fitted model is at index `own`."""

    values: Array
    training: Array
    held_out: Array
    weight_size: Array
    own: int


@dataclass(frozen=True, eq=False)
class Path:
    values: Array
    changes: list[Change]

    def curve(self, refits: Refits) -> Curve:
        outcomes = list(map(refits, self.changes))
        columns = np.array([(o.training, o.held_out, o.weight_size) for o in outcomes])
        training, held_out, weight_size = columns.T
        return Curve(self.values, training, held_out, weight_size, self.changes.index(Change()))

    def thinned(self, count: int) -> "Path":
        kept = np.unique(np.linspace(0, len(self.changes) - 1, count + 2)[1:-1].round().astype(int))
        return Path(self.values[kept], [self.changes[k] for k in kept])


def paths(refits: Refits) -> dict[str, Path]:
    """For each hyper-parameter, the values to try. They span the fitted value and typical ones."""
    plan, lead = refits.plan, refits.model.kernels[-1]
    kernel, by_name = lead.basis.kernel, {}
    if isinstance(kernel, Monomials):
        fitted_degree = (kernel.degree or 1) if isinstance(kernel, Polynomial) else 1
        n_columns = len(refits.model.encoder.sources)
        degrees = [
            degree
            for degree in range(1, min(30, max(fitted_degree + 2, 10)) + 1)
            if degree <= fitted_degree or Polynomial(degree).size(n_columns) <= MAX_MONOMIALS
        ]
        changes = [Change(degree=None if degree == fitted_degree else degree) for degree in degrees]
        by_name["degree"] = Path(np.array(degrees), changes)
    else:
        factors = _factors(min(1, refits.spread / 2) / 8, max(4, refits.spread * 4), step=2)
        by_name["sigma"] = Path(lead.sigma * factors, [Change(sigma=f) for f in factors])
        if plan.size.own_prototypes is None and plan.size.n_prototypes < refits.n_rows:
            solved = plan.size.n_prototypes * (refits.part_share if refits.is_partitioned else 1)
            most = min(refits.n_rows / plan.size.n_prototypes, max(MAX_PROTOTYPES / solved, 1))
            factors = _factors(1 / 8, 32, step=2)
            factors = factors[(factors <= most) & (factors * plan.size.n_prototypes >= 1)]
            counts = np.round(plan.size.n_prototypes * factors)
            by_name["prototypes"] = Path(counts, [Change(prototypes=f) for f in factors])
    if plan.method.has_alpha:
        unit = float(refits.judged.total_weight.mean()) / lead.alpha
        least = 1e-4 if plan.method.is_ridge else 1e-2
        factors = _factors(min(1 / 16, least * unit), max(16, 30 * unit), step=4)
        by_name["alpha"] = Path(lead.alpha * factors, [Change(alpha=f) for f in factors])
    return {name: path for name, path in by_name.items() if len(path.changes) > 1}


def learning_path(refits: Refits) -> Path:
    shares = np.array(ROW_SHARES)
    rows = refits.n_units * (1 if refits.is_partitioned else refits.part_share)
    return Path(np.round(rows * shares), [Change(rows=share) for share in shares])


def _factors(low: float, high: float, step: float) -> Array:
    """Geometrically spaced factors that cover `low` to `high`, and include 1."""
    stride = max(log(step), log(high / low) / MAX_STEPS)
    first, last = floor(log(low) / stride + 1e-9), ceil(log(high) / stride - 1e-9)
    return np.exp(stride * np.arange(first, last + 1))
