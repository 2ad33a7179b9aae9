"""A kernel is a distance and a profile."""

from math import sqrt

from rbfit.kernels.decaying import Decaying
from rbfit.kernels.radial import Radial

__all__ = ["KERNELS", "Decaying", "Kernel", "Radial"]

Kernel = Decaying | Radial

KERNELS = {
    kernel.name: kernel
    for kernel in (
        Decaying("gaussian", "squared", rate=0.5),
        Decaying("laplace", "l1"),
        Decaying("exponential", "l2"),
        Decaying("matern32", "l2", rate=sqrt(3), linear=1.0),
        Decaying("matern52", "l2", rate=sqrt(5), linear=1.0, quadratic=1 / 3),
    )
}
