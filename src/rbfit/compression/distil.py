"""Distilling a fitted model's terms into one small kernel term."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compression import transfer_set
from rbfit.compression.student import Student, error_of, imitate
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.kernels import Fused, Matching
from rbfit.kernels.basis import Basis, mean_width
from rbfit.model.fitted import Model
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.model.recipe import Ensemble, Part, Recipe
from rbfit.model.terms import KernelTerm
from rbfit.prototypes import greedy, random_rows
from rbfit.solvers.system import System
from rbfit.tables.codings import Number, TargetEncoding, Unused

PILOT_STEPS, PILOT_SHARE = 12, 0.3  # of the transfer set: enough to rank the kernels as starts
STEPS, FURTHER_STEPS = 60, 15  # twice as many, on more rows, gain about 1%
MIXED_ROWS = 3  # a centre starts as the mean of this many, so that it is no training row
WIDENINGS = 1, 3  # a narrow kernel does not reach from such a mean to its rows, and has no gradient
CANDIDATES = 900  # fewer than for a fit, since the centres move later


def distil(
    teacher: Model,
    X: Array,
    weights: Array,
    count: int,
    resources: Resources,
    seed: int,
    pilot: Model | None = None,
) -> Model:
    """A model of one term with `count` prototypes, which imitates `teacher` and predicts quickly.

    Each of the teacher's kernels starts a student, and the best start is trained on. A `pilot`, the
    student of a similar teacher, replaces those starts and needs only a few more steps. That saves
    a quarter of a compression's time."""
    count = max(1, min(count, teacher.n_prototypes))
    transfer = transfer_set.of(teacher, X, weights, count, resources, seed)
    if pilot and _may_go_on(pilot, teacher, count):
        term, basis, steps = pilot.kernels[0], pilot.kernels[0].basis, FURTHER_STEPS
    else:
        lenders = [term for term in teacher.kernels if not isinstance(term.basis.kernel, Matching)]
        (term, basis), steps = _best_start(lenders, transfer, count, resources, seed), STEPS
    basis = _trained(basis, transfer, steps, resources)

    coefficients, intercept, _ = imitate(kernel_matrix(basis, resources), transfer)
    sigma = term.sigma * mean_width(basis.metric) / mean_width(term.basis.metric)
    trend = teacher.ensemble.trend.raised(intercept)
    student = KernelTerm(basis, coefficients, "double", sigma, term.alpha)
    recipe = Recipe((Part("kernel", LearnedKernel.of([student], [1.0])),))
    return replace(teacher, ensemble=Ensemble(recipe, ((student,),), trend))


def _best_start(
    lenders: list[KernelTerm], transfer: System, count: int, resources: Resources, seed: int
) -> tuple[KernelTerm, Basis]:
    """The term whose student does best after brief training on a subsample, and that student."""
    if len(lenders) == 1:
        return lenders[0], _chosen(lenders[0].basis, transfer, count, resources, seed)
    size = max(int(PILOT_SHARE * len(transfer)), 2 * count)
    short = transfer.take(random_rows(np.arange(len(transfer)), size, seed))
    chosen = [(term, _chosen(term.basis, short, count, resources, seed)) for term in lenders]
    starts = [(term, _trained(basis, short, PILOT_STEPS, resources)) for term, basis in chosen]
    return min(starts, key=lambda start: error_of(start[1], transfer, resources))


def _may_go_on(student: Model, teacher: Model, count: int) -> bool:
    """Whether `student` can be trained on for `teacher`: same size, encoding and a gradient."""
    pairs = zip(student.encoder.codings, teacher.encoder.codings, strict=True)
    alike = all(
        type(coding) is type(other)
        and coding.width == other.width
        and (coding == other or isinstance(coding, Number | TargetEncoding | Unused))
        for coding, other in pairs
    )
    is_student = len(student.kernels) == 1 and student.n_prototypes == count
    return alike and is_student and isinstance(student.kernels[0].basis.kernel, Fused)


def _chosen(basis: Basis, transfer: System, count: int, resources: Resources, seed: int) -> Basis:
    """Initial centres: each the mean of a selected row and its neighbours, so none is a row."""
    matrix = KernelOperator([(1.0, basis)], resources)
    chosen = greedy.select(transfer, matrix, count, seed, CANDIDATES)
    pool = np.unique(transfer.X, axis=0)
    nearest = transfer_set.neighbours(basis, chosen, pool, MIXED_ROWS, resources)
    centres = pool[nearest].mean(axis=1)
    starts = [replace(basis, prototypes=centres, metric=basis.metric / by) for by in WIDENINGS]
    return min(starts, key=lambda start: error_of(start, transfer, resources))


def _trained(basis: Basis, transfer: System, steps: int, resources: Resources) -> Basis:
    """The basis after `steps` of descent. A box or a Radial has no gradient, and is unchanged."""
    if not isinstance(basis.kernel, Fused):
        return basis
    return Student(basis, transfer, resources, "single").train(steps)
