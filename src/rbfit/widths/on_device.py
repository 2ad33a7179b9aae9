"""What `blocks.gradient` gives, with the matrices on a PyTorch device. Only vectors cross."""

from contextlib import suppress

import numpy as np
import torch

from rbfit.compute import profiles
from rbfit.compute.device import (
    OUT_OF_MEMORY,
    DeviceFactor,
    array,
    exact_sums,
    factorized,
    ordinary_modes,
    room,
    tensor,
)
from rbfit.compute.resources import Resources
from rbfit.widths import blocks
from rbfit.widths.blocks import BlockGradient, BlockInputs

MAX_DERIVATIVE_BYTES = 2**28  # of the distances, at once
SHARES_OF_THE_ROOM = (1 / 4, 1 / 64)  # for those, at each attempt


def gradient(inputs: BlockInputs, resources: Resources) -> BlockGradient | None:
    """Falls back to the host if the device keeps running out of memory."""
    for share in SHARES_OF_THE_ROOM:
        max_bytes = share * min(room(resources), 4 * MAX_DERIVATIVE_BYTES)
        with suppress(*OUT_OF_MEMORY), ordinary_modes(resources.device):
            return _gradient(inputs, resources, max_bytes)
    return blocks.gradient(inputs)


def _gradient(inputs: BlockInputs, resources: Resources, max_bytes: float) -> BlockGradient | None:
    kernel, device = inputs.kernel, resources.device
    rows, components = [tensor(U, device).requires_grad_() for _, U in inputs.components], []
    for (amplitude, _), U in zip(inputs.components, rows, strict=True):
        sums = exact_sums(kernel, U, U, max_bytes).clip(min=profiles.TINY)  # √ has no slope at 0
        components.append(amplitude * profiles.values(kernel, sums, torch))
    K = sum(components[1:], components[0])
    A = K.detach()
    if inputs.trend is not None:  # as `dense.project_out`
        T = tensor(inputs.trend, device)
        away = torch.eye(len(T), dtype=T.dtype, device=device) - T @ T.T
        A = away @ A @ away + (A[0].abs().mean().item() or 1.0) * T @ T.T
    if (L := factorized(A + torch.diag(tensor(inputs.noise, device)))) is None:
        return None

    solve = inputs.solve(DeviceFactor(L, resources))
    directions, fitted = tensor(solve.directions, device), tensor(solve.weights, device)
    P = torch.cholesky_inverse(L) - directions @ directions.T
    block, criterion = inputs.evaluate(solve, array(P.diagonal()))
    # The gradient by A, from dP = −P·dA·P. K is symmetric, so G need not be.
    G = criterion.by_log_determinant * P - criterion.by_energy * fitted @ fitted.T
    if criterion.by_fit is not None:
        by_fitted, by_diagonal = (tensor(part, device) for part in criterion.by_fit)
        G -= P @ by_fitted @ fitted.T + (P * by_diagonal) @ P
    by_noise = array(G.diagonal()) @ inputs.noise + criterion.by_log_noise
    by_logs = [by_noise, criterion.by_temperature, (G * components[0].detach()).sum().item()]
    by_rows = list(map(array, torch.autograd.grad(K, rows, G)))
    return BlockGradient(criterion.value, np.array(by_logs), by_rows, block.squares())
