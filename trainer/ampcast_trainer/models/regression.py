"""Linear regression for the absolute error."""

import torch
from torch import Tensor


def least_absolute(design: Tensor, target: Tensor, weight: Tensor, ridge: Tensor | float, rounds: int = 6) -> Tensor:
    """Slopes for `design`, `(row, input)`, by iteratively reweighted least squares."""
    penalty = torch.diag(torch.ones(design.shape[1], dtype=torch.float64) * ridge)
    miss = target
    for _ in range(rounds):
        weighted = design * (weight / miss.abs().clamp(min=0.15))[:, None]
        slopes: Tensor = torch.linalg.solve((weighted.T @ design).double() + penalty, (target @ weighted).double())
        miss = target - design @ slopes.float()
    return slopes.float()
