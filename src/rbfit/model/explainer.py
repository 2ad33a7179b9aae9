"""A model's Shapley values: exact for terms that have a closed form, and sampled for the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices, serial_blas
from rbfit.kernels import Fused
from rbfit.model.fitted import Model
from rbfit.prototypes import random_rows
from rbfit.shapley.controlled import controlled
from rbfit.shapley.game import Estimate, Game, gap_shares
from rbfit.shapley.sampling import Sampler
from rbfit.tables.table import Table

TOLERANCE = 0.008  # of the scores' deviation, for the largest standard error in a row
BATCH_ROWS = 4096  # bounds the working arrays
MAX_BACKGROUND_ROWS = 4096  # time and memory grow with them
MAX_RANKED_ROWS = 20_000  # each is predicted, to choose the background


class Explainer:
    """Computes each column's contribution to predictions in the user's units, or to logits."""

    def __init__(self, model: Model, resources: Resources) -> None:
        self.model, self.resources = model, replace(resources, device=None)
        self.closed_forms: list[Callable[[Array], Array]] = []
        self.estimates: list[Estimate] = []
        link = model.link
        with serial_blas:
            players = np.unique(model.encoder.players, return_inverse=True)[1]
            outputs = self.outputs(background := _background(model, self.resources))
            self.base, self.factor = outputs.mean(axis=0), np.ones(outputs.shape[1])
            if link.is_linear:
                self.factor = link.derivatives(outputs[:1])[0]
            tolerance = TOLERANCE * outputs.std(axis=0) / self.factor + 1e-12
            self.game = Game(players, background, self.resources, tolerance)
            if link.is_linear:
                self._choose_term_methods()
            else:  # such a link mixes all the terms
                self.estimates.append(self.whole_model)

    def outputs(self, X: Array) -> Array:
        return self.model.link.outputs(self.model.scores_at(X, self.resources))

    def _sampled(self, function: Callable[[Array], Array]) -> Estimate:
        fused = [term.basis for term in self.model.kernels if isinstance(term.basis.kernel, Fused)]
        control_basis = [self.model.novelty.basis, *fused][-1]
        return Estimate(controlled(Sampler(self.game, function), control_basis), is_slow=True)

    @cached_property
    def whole_model(self) -> Estimate:
        return self._sampled(lambda X: self.outputs(X) / self.factor)

    def _choose_term_methods(self) -> None:
        game, others = self.game, []
        for term in self.model.ensemble.summands:
            if (method := term.shapley(game)) is None:
                others.append(term)
            elif isinstance(method, Estimate):
                self.estimates.append(method)
            else:
                self.closed_forms.append(method)
        # The quickest to converge come first, and leave more of the tolerance to the rest.
        self.estimates.sort(key=lambda estimate: estimate.is_slow)
        if others:
            rest = self._sampled(lambda X: np.sum([term(X, game.resources) for term in others], 0))
            self.estimates.append(rest)

    def __call__(self, table: Table) -> Array:
        """(n, t, the user's columns, 2): contributions, and their standard errors."""
        encoder = self.model.encoder
        out = np.zeros((len(table), len(self.base), len(encoder.codings), 2))
        with serial_blas:
            for part in row_slices(len(table), BATCH_ROWS):
                moved = self.model.is_moved(X := encoder.encode(table.take(part)))
                values = np.empty((len(X), len(self.base), self.game.size, 2))
                if not moved.all():
                    values[~moved] = self._batch(X[~moved], self.closed_forms, self.estimates)
                if moved.any():  # a column switches more terms on, so sample the whole model
                    values[moved] = self._batch(X[moved], [], [self.whole_model])
                out[part] = (values.swapaxes(2, 3) @ encoder.player_shares).swapaxes(2, 3)
        return out

    def _batch(
        self, X: Array, closed_forms: list[Callable[[Array], Array]], estimates: list[Estimate]
    ) -> Array:
        values, variances = np.zeros((2, len(X), len(self.base), self.game.size))
        for closed_form in closed_forms:
            values += closed_form(X)
        allowed, count = np.square(self.game.tolerance)[:, None], len(estimates)
        for done, estimate in enumerate(estimates):  # they share what is left of the tolerance
            budget = np.maximum((allowed - variances) / (count - done), allowed / count)
            term_values, variance = estimate.function(X, budget)
            values, variances = values + term_values, variances + variance
        values, errors = values * self.factor[:, None], np.sqrt(variances) * self.factor[:, None]
        # Spread any clipping of the prediction over the columns by size, and count it as error.
        shares = gap_shares(values, self.outputs(X) - self.base - values.sum(axis=2))
        return np.stack([values + shares, np.hypot(errors, shares)], axis=-1)


def _background(model: Model, resources: Resources) -> Array:
    """The background sample: equally weighted, shuffled rows that represent the training data."""
    X, weights = model.novelty.basis.prototypes, model.novelty.weights
    if weights is not None or len(X) > MAX_BACKGROUND_ROWS:
        # Even steps along the scores stand for all rows far better than a random sample.
        rows = random_rows(np.arange(len(X)), MAX_RANKED_ROWS, seed=0)
        rows = rows[np.argsort(model.scores_at(X[rows], resources)[:, 0].round(9), kind="stable")]
        totals = np.cumsum(np.ones(len(rows)) if weights is None else weights[rows])
        totals *= 1 + model.novelty.is_synthetic  # synthetic weights are halves of counts
        is_few = totals[-1] <= MAX_BACKGROUND_ROWS and not (totals % 1).any()
        size = round(totals[-1]) if is_few else MAX_BACKGROUND_ROWS
        X = X[rows[np.searchsorted(totals, totals[-1] * (np.arange(size) + 0.5) / size)]]
    return np.random.default_rng(0).permutation(X)
