"""Which implementation computes a basis's kernel matrix."""

from rbfit.compute.cpu import MatchingMatrix, MonomialMatrix, PlainMatrix, RadialMatrix
from rbfit.compute.fused import FusedMatrix
from rbfit.compute.matrix import KernelMatrix
from rbfit.compute.resources import Resources
from rbfit.kernels import Box, Matching, Monomials, Radial
from rbfit.kernels.basis import Basis


def kernel_matrix(basis: Basis, resources: Resources, precision: str = "double") -> KernelMatrix:
    if isinstance(basis.kernel, Monomials):
        return MonomialMatrix(basis, resources)
    if isinstance(basis.kernel, Box | Radial):
        return RadialMatrix(basis.kernel, basis, resources)
    if isinstance(basis.kernel, Matching):
        return MatchingMatrix(basis.kernel, basis, resources)
    if resources.device is not None:
        from rbfit.compute.device import DeviceMatrix  # PyTorch is optional

        return DeviceMatrix(basis.kernel, basis, resources, precision)
    if not resources.compiles:
        return PlainMatrix(basis.kernel, basis, resources)
    return FusedMatrix(basis.kernel, basis, resources, precision)
