"""Whether columns that are named like a longitude and a latitude behave as a place on a sphere."""

from dataclasses import replace

import numpy as np

from rbfit.config import Config, Method
from rbfit.ensemble.target_trials import error_on_a_sample
from rbfit.errors import advice, silenced, warn
from rbfit.intake.angles import named_places
from rbfit.intake.declared import known_columns
from rbfit.intake.rows import TrainingData, rows_and_roles
from rbfit.likelihoods import LIKELIHOODS
from rbfit.planning.plan import make_plan
from rbfit.planning.splits import held_together
from rbfit.prototypes import random_rows

TRIAL_ROWS = (30, 500)  # the fewest that can tell, and the most that are needed
# Plain numbers must cut the squared error to this share: even a real place may gain a little.
MAX_ERROR_OF_PLAIN = 0.8
LUCK = 3  # chance may move the logarithm of that share by LUCK / √rows


def with_tested_places(config: Config, data: TrainingData) -> Config:
    """Turn off inferred coordinates if one kernel validates far better on the plain numbers."""
    if config.coordinates is not None or not any(True for _ in named_places(data.table, set())):
        return config
    n_classes = 0 if data.labels is None else len(data.labels)
    with silenced():
        angles = known_columns(config, data.table, n_classes).angles
    columns = [j for j, fields in angles.items() if "axis" in fields and fields["periods"]]
    used = random_rows(np.flatnonzero(data.weights), TRIAL_ROWS[1], config.seed)
    if not columns or len(used) < TRIAL_ROWS[0]:
        return config
    plain, sample, errors = replace(config, coordinates=()), data.take(used), []
    with silenced():
        for candidate in (config, plain):
            candidate = _for_the_trial(candidate)
            rows, roles = rows_and_roles(candidate, sample)
            if not held_together(rows).any():
                return config
            errors.append(error_on_a_sample(rows, make_plan(candidate, rows, roles, data.labels)))
    if not errors[1] < min(MAX_ERROR_OF_PLAIN, np.exp(-LUCK / len(used) ** 0.5)) * errors[0]:
        return config
    names = " and ".join(repr(data.table.name(column)) for column in columns)
    warn(
        f"Columns {names} predict far better as plain numbers than as a place on the sphere, so "
        f"they are fitted as numbers. To insist, use {advice('--coordinates', 'coordinates')}."
    )
    return plain


def _for_the_trial(config: Config) -> Config:
    """Reset the config to the default's kernels, whose widths are the most reliably learned."""
    likelihood = config.likelihood
    if not (config.offsets or likelihood.loss.regresses):
        likelihood = LIKELIHOODS["classification"]["squared"]
    config = replace(config, likelihood=likelihood, method=Method(likelihood.loss, "kernel"))
    config = replace(config, kernel=None, trend="constant")
    config = replace(config, alphas=None, widths=None, search=None, cv=None, order_by=None)
    return replace(config, n_prototypes=None, own_prototypes=None, selection=None)
