"""Blending the model with the members for time, by their errors on folds that look forward."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.ensemble.blend import averaged, mixtures_of
from rbfit.ensemble.validation import Validation
from rbfit.members import key_of
from rbfit.members.member import Member
from rbfit.members.time.history import History, dated_problem
from rbfit.model.classes import calibrate, signs
from rbfit.model.fitted import Model
from rbfit.model.recipe import Part
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.problem import Problem
from rbfit.progress import Progress

EVIDENCE = (2.0, 0.1)  # log likelihood = −(a + b·independent errors)·log(squared error)


@dataclass(frozen=True, eq=False)
class ForwardBlend:
    """outputs = share·(the ensemble's) + Σ parts + offset"""

    share: float
    parts: list[Part]
    offset: Array  # (t,)
    outputs: Array  # values or logits for the held-out rows


class ForwardFolds:
    """The held-out observations of all the folds, each with its horizon, series and weight."""

    def __init__(self, model: Model, whole: Problem, validation: Validation) -> None:
        self.model, self.rows, self.outputs = model, validation.rows, validation.outputs
        folds = [
            Fold(
                dated_problem(whole.plan, fold.train, fold.encoder),
                fold.judged,
                leaves_one_out=False,
            )
            for fold in validation.folds
        ]
        self.folds, owner = Folds(folds, whole), self.rows.owner
        self._residuals = whole.plan.likelihood.residuals(self.rows)
        pairs = [(History(fold.problem), fold.held_out.X) for fold in folds]
        self.horizons = np.vstack([past.clock.horizons(X) for past, X in pairs])[owner]
        self.series = np.concatenate([past.series(X)[:, 0] for past, X in pairs]).astype(int)[owner]
        is_known = np.concatenate([past.series(X)[:, 0] < len(past.series) for past, X in pairs])
        # A series that starts within a fold would swamp the errors of the others.
        self.counts_new_series = not is_known.any()
        self.weights = self.rows.weight * (is_known | self.counts_new_series)[owner]
        self.fold = np.repeat(np.arange(len(folds)), [len(fold.judged) for fold in folds])[owner]

    def blend(self, members: Sequence[Member], progress: Progress) -> ForwardBlend:
        """Tune the members, and weigh them with the model's ensemble. Weak evidence gives equal
        shares, so the ensemble gets a third beside two members. Any of them may get none."""
        outputs, factors, offsets, keys, hyperparameters = [self.outputs], [1.0], [0.0], [], []
        for member in members:
            progress(f"Tuning {member} for the forecast")
            candidate = member.tune(self.folds, np.inf, progress)
            if candidate is None or not np.isfinite(candidate.out_of_fold.predicted).all():
                continue
            keys.append(key_of(member))
            factor, offset = self._to_logits(candidate.out_of_fold.predicted)
            outputs.append(factor * candidate.out_of_fold.predicted + offset)
            factors.append(factor)
            offsets.append(offset)
            hyperparameters.append(candidate.hyperparameters)
        mixtures, stacked = mixtures_of(len(outputs)), np.array(outputs)
        evidence = EVIDENCE[0] + EVIDENCE[1] * self.n_independent(stacked.mean(axis=0))
        log_errors = [self._log_error(np.tensordot(mixture, stacked, 1)) for mixture in mixtures]
        shares = averaged(mixtures, evidence * np.array(log_errors))
        factor, offset = self._to_logits(blended := np.tensordot(shares, stacked, 1))
        scales = (factor * np.array(factors[1:])).tolist()
        parts = map(Part, keys, hyperparameters, shares[1:].tolist(), scales)
        return ForwardBlend(
            share=float(shares[0] * factor),
            parts=[part for part in parts if part.share],
            offset=np.full(blended.shape[1], factor * shares @ offsets + offset),
            outputs=factor * blended + offset,
        )

    def _to_logits(self, outputs: Array) -> tuple[float, float]:
        """The factor and the offset that calibrate scores of classes. 1 and 0 for a regression."""
        if not (classes := self.model.classes) or self.model.ensemble.offset:
            return 1.0, 0.0
        rows, truth = self.rows, signs(self.rows.y[:, 0], len(classes.labels))
        # No intercept is fitted: the class frequencies in the folds need not hold at later times.
        link = calibrate(classes.labels, outputs[rows.owner], truth, self.weights, len(rows), False)
        return link.temperature, link.offset

    def _log_error(self, outputs: Array) -> float:
        """The logarithm of each fold's squared error, averaged so that all folds count alike."""
        squares = np.square(self._residuals(outputs)).sum(axis=1)
        sums, totals = (np.bincount(self.fold, w) for w in (self.weights * squares, self.weights))
        return float(np.log(sums[totals > 0] / totals[totals > 0] + 1e-30).mean())

    def n_independent(self, outputs: Array) -> float:
        """The effective number of independent errors in a fold. Correlated errors add up within
        each half of a fold, where independent ones cancel."""
        errors, counts = self._residuals(outputs) * np.sqrt(self.weights)[:, None], []
        for fold in np.unique(self.fold[self.weights > 0]):
            rows = (self.fold == fold) & (self.weights > 0)
            series, horizons = self.series[rows], self.horizons[rows, 0]
            block = 2 * series + (horizons > np.median(horizons))
            sums = sum(np.square(np.bincount(block, target)).sum() for target in errors[rows].T)
            share = min(1, (np.square(errors[rows]).sum() + 1e-300) / (sums + 1e-300))
            # Series share shocks, so k of them count as √k.
            counts.append(share * len(series) / len(np.unique(series)) ** 0.5)
        return float(np.exp(np.log(counts).mean()))
