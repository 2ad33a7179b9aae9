"""What `blocks.gradient` gives, in PyTorch and by its automatic derivatives."""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from rbfit.compute.device import (
    OUT_OF_MEMORY,
    array,
    exact_distances,
    factorized,
    ordinary_modes,
    profile,
    room,
    tensor,
)
from rbfit.compute.resources import Resources
from rbfit.widths import blocks
from rbfit.widths.blocks import BlockGradient, BlockInputs
from rbfit.widths.criteria import FIRST_TEMPERATURE, TINY, scatter

MAX_DERIVATIVE_BYTES = 2**28  # of the distances, at once
SHARES_OF_THE_ROOM = (1 / 4, 1 / 64)  # for those, at each attempt


def gradient(inputs: BlockInputs, resources: Resources) -> BlockGradient | None:
    """On the host, if the device keeps running out of memory."""
    for share in SHARES_OF_THE_ROOM:
        max_bytes = share * min(room(resources), 4 * MAX_DERIVATIVE_BYTES)
        with suppress(*OUT_OF_MEMORY), ordinary_modes(resources.device):
            return _gradient(inputs, resources.device, max_bytes)
    return blocks.gradient(inputs)


def _gradient(inputs: BlockInputs, device: str | None, max_bytes: float) -> BlockGradient | None:
    kernel = inputs.kernel
    y, weights = tensor(inputs.y, device), tensor(inputs.weights, device)
    logs = tensor(np.array([0, inputs.log_temperature, 0]), device).requires_grad_()
    rows = [tensor(U, device).requires_grad_() for _, U in inputs.components]
    noise = tensor(inputs.noise, device) * logs[0].exp()
    A = torch.diag(noise)
    for number, ((amplitude, _), U) in enumerate(zip(inputs.components, rows, strict=True)):
        K = amplitude * profile(kernel, exact_distances(kernel, U, U, max_bytes))
        A = A + (K if number else K * logs[2].exp())
    T = tensor(np.ones((len(y), 1)) if inputs.trend is None else inputs.trend, device)
    if inputs.trend is not None:
        away = torch.eye(len(y), dtype=T.dtype, device=device) - T @ T.T
        A = away @ A @ away + A[0].abs().mean().detach() * T @ T.T
    if (L := factorized(A)) is None:
        return None

    inverse = torch.cholesky_inverse(L)
    Q, R = torch.linalg.qr(torch.linalg.solve_triangular(L, T, upper=False))
    whitened = torch.linalg.solve_triangular(L, y, upper=False)
    whitened = whitened - Q @ (Q.T @ whitened)
    directions, fitted = (torch.linalg.solve_triangular(L.T, B, upper=True) for B in (Q, whitened))
    P = inverse - directions @ directions.T
    units = inputs.units
    row = torch.as_tensor(units.row, device=device)
    share, deviation = tensor(units.share, device), tensor(units.deviation, device)
    freedoms = 1 - share + share * (noise * P.diagonal())[row]
    residuals = (deviation + (noise[:, None] * fitted)[row]) / freedoms[:, None]
    weights = weights[row] * share
    if inputs.criterion == "likelihood":
        degrees, squares = (tensor(part.astype(float), device) for part in scatter(units))
        diagonals = torch.cat([L.diagonal(), R.diagonal().abs()])
        log_determinant = 2 * diagonals.log().sum() + degrees @ noise.log()
        energy = whitened.square().sum() + (squares / noise).sum() + TINY
        value = (log_determinant + (len(y) - len(R) + degrees.sum()) * energy.log()) / 2
    elif inputs.criterion == "squared_error":
        value = weights @ residuals.square().sum(1)
    elif inputs.criterion == "log_loss":
        y = y[row] + deviation
        value = weights @ _log_losses(FIRST_TEMPERATURE * logs[1].exp() * (y - residuals), y)
    else:
        raise NotImplementedError(f"The criterion {inputs.criterion!r} is not written in PyTorch.")
    by_logs, *by_rows = map(array, torch.autograd.grad(value, [logs, *rows]))
    return BlockGradient(
        value.item(), by_logs, by_rows, (weights @ residuals.square().mean(1)).item()
    )


def _log_losses(logits: Tensor, y: Tensor) -> Tensor:
    truth = (y + 1) / 2
    if y.shape[1] == 1:
        truth, logits = torch.hstack([1 - truth, truth]), torch.hstack([0 * logits, logits])
    return -(truth * logits.log_softmax(1)).sum(1)
