"""From a fitted model's terms to one small term."""

from dataclasses import replace

from rbfit.arrays import Array
from rbfit.compression import lessons
from rbfit.compression.student import Student, error_of, imitate
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.kernels import Fused, Matching
from rbfit.kernels.basis import Basis, mean_width
from rbfit.model.fitted import Model
from rbfit.model.terms import Term
from rbfit.prototypes import greedy
from rbfit.solvers.system import System

AUDITION_STEPS = 15
STEPS = 150


def distil(
    teacher: Model, X: Array, weights: Array, count: int, resources: Resources, seed: int
) -> Model:
    """Each of the teacher's terms lends its kernel and metric to a student, and the one that starts
    best is trained on. A single term keeps the prediction of one row quick."""
    if teacher.n_prototypes <= count:
        return teacher
    lesson = lessons.lesson(teacher, X, weights, count, resources, seed)
    lenders = (term for term in teacher.terms if not isinstance(term.basis.kernel, Matching))
    students = [(term, _chosen(term.basis, lesson, count, resources, seed)) for term in lenders]
    if len(students) > 1:
        students = [(t, _trained(b, lesson, AUDITION_STEPS, resources)) for t, b in students]
    term, basis = min(students, key=lambda student: error_of(student[1], lesson, resources))
    basis = _trained(basis, lesson, STEPS, resources)

    Z = kernel_matrix(basis, resources).block(lesson.X)
    found, intercept, _ = imitate(Z, lesson, resources)
    sigma = term.sigma * mean_width(basis.metric) / mean_width(term.basis.metric)
    trend = replace(teacher.trend, intercept=teacher.trend.intercept + intercept)
    student = Term(basis, found, "double", sigma, term.alpha)
    return replace(teacher, terms=(student,), column_terms=(), trend=trend)


def _chosen(basis: Basis, lesson: System, count: int, resources: Resources, seed: int) -> Basis:
    matrix = SumMatrix([(1.0, basis)], resources)
    return replace(basis, prototypes=greedy.select(lesson, matrix, count, seed))


def _trained(basis: Basis, lesson: System, steps: int, resources: Resources) -> Basis:
    """A box or a Radial has no gradient, so its centres stay where they were chosen."""
    if not isinstance(basis.kernel, Fused):
        return basis
    return Student(basis, lesson, resources).train(steps)
