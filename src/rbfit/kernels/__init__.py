"""A kernel is a distance and a profile."""

from math import sqrt

from rbfit.kernels.box import Box
from rbfit.kernels.decaying import Decaying
from rbfit.kernels.matching import Matching
from rbfit.kernels.polynomial import Linear, Monomials, Polynomial
from rbfit.kernels.radial import Radial

__all__ = [
    "KERNELS",
    "Box",
    "Decaying",
    "Kernel",
    "Linear",
    "Matching",
    "Monomials",
    "Polynomial",
    "Radial",
]

Kernel = Decaying | Box | Radial | Matching | Monomials

MATERN52 = Decaying("matern52", "l2", rate=sqrt(5), linear=1.0, quadratic=1 / 3)
_BUILT_IN: tuple[Kernel, ...] = (
    Decaying("gaussian", "squared", rate=0.5),
    Decaying("laplace", "l1"),
    Decaying("exponential", "l2"),
    Decaying("matern32", "l2", rate=sqrt(3), linear=1.0),
    MATERN52,
    Box(),
    Linear(),
    Polynomial(),
)
KERNELS = {kernel.name: kernel for kernel in _BUILT_IN}
