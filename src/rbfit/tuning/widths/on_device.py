"""What `blocks.answer` gives, in PyTorch and by its automatic derivatives."""

import numpy as np
import torch
from torch import Tensor

from rbfit.compute.device import array, exact_distances, profile, tensor
from rbfit.tuning.widths.blocks import Answer, Question
from rbfit.tuning.widths.criteria import FIRST_TEMPERATURE, TINY


@torch.enable_grad()
def answer(question: Question, device: str) -> Answer | None:
    kernel = question.kernel
    y, weights = tensor(question.y, device), tensor(question.weights, device)
    logs = tensor(np.array([0, question.log_temperature, 0]), device).requires_grad_()
    rows = [tensor(U, device).requires_grad_() for _, U in question.components]
    A = torch.diag(tensor(question.noise, device) * logs[0].exp())
    for number, ((amplitude, _), U) in enumerate(zip(question.components, rows, strict=True)):
        K = amplitude * profile(kernel, exact_distances(kernel, U, U))
        A = A + (K if number else K * logs[2].exp())
    L, status = torch.linalg.cholesky_ex(A)
    if status.item():
        return None

    inverse = torch.cholesky_inverse(L)
    sums = inverse.sum(0)
    P = inverse - torch.outer(sums, sums) / sums.sum()
    fitted = P @ y
    residuals = fitted / P.diagonal()[:, None]
    if question.criterion == "likelihood":
        log_determinant = 2 * L.diagonal().log().sum() + sums.sum().log()
        value = (log_determinant + (len(y) - 1) * ((fitted * y).sum() + TINY).log()) / 2
    elif question.criterion == "squared_error":
        value = weights @ residuals.square().sum(1)
    else:
        value = weights @ _log_losses(FIRST_TEMPERATURE * logs[1].exp() * (y - residuals), y)
    by_logs, *by_rows = map(array, torch.autograd.grad(value, [logs, *rows]))
    return Answer(value.item(), by_logs, by_rows, (weights @ residuals.square().mean(1)).item())


def _log_losses(logits: Tensor, y: Tensor) -> Tensor:
    truth = (y + 1) / 2
    if y.shape[1] == 1:
        truth, logits = torch.hstack([1 - truth, truth]), torch.hstack([0 * logits, logits])
    return -(truth * logits.log_softmax(1)).sum(1)
