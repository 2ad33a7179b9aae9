"""The kernels by name. Most are a profile function of a distance."""

from math import sqrt

from rbfit.kernels.algebraic import Algebraic
from rbfit.kernels.box import Box
from rbfit.kernels.decaying import Decaying
from rbfit.kernels.matching import Matching
from rbfit.kernels.polynomial import Linear, Monomials, Polynomial
from rbfit.kernels.radial import Radial

__all__ = [
    "KERNELS",
    "Algebraic",
    "Box",
    "Decaying",
    "Fused",
    "Kernel",
    "Linear",
    "Matching",
    "Monomials",
    "Polynomial",
    "Radial",
    "trend_degree",
]

Fused = Decaying | Algebraic  # the kernels that have compiled loops and gradients
Kernel = Fused | Box | Radial | Matching | Monomials

MATERN52 = Decaying("matern52", "l2", rate=sqrt(5), linear=1.0, quadratic=1 / 3)
_BUILT_IN: tuple[Kernel, ...] = (
    Decaying("gaussian", "squared", rate=0.5),
    Decaying("laplace", "l1"),
    Decaying("exponential", "l2"),
    Decaying("matern32", "l2", rate=sqrt(3), linear=1.0),
    MATERN52,
    Algebraic("thin_plate_spline", 2),
    Algebraic("cubic", 3),
    Algebraic("quintic", 5),
    Algebraic("multiquadric", 1),
    Algebraic("inverse_multiquadric", -1),
    Algebraic("inverse_quadratic", -2),
    Box(),
    Linear(),
    Polynomial(),
)
KERNELS = {kernel.name: kernel for kernel in _BUILT_IN}


def trend_degree(kernel: Kernel | None) -> int:
    """The trend's degree that a conditionally positive definite kernel needs; −1 for any other."""
    return kernel.trend_degree if isinstance(kernel, Algebraic) else -1
