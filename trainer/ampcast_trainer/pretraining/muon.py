"""The Muon update (Jordan and others, 2024) in single precision; torch's own is slow on processors without bfloat16."""

import torch
from torch import Tensor


class Muon:
    """Momentum whose step for each weight matrix is made orthogonal."""

    def __init__(self, matrices: list[Tensor], decay: float) -> None:
        self._matrices = matrices
        self._momenta = [torch.zeros_like(matrix) for matrix in matrices]
        self._decay = decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrix, momentum in zip(self._matrices, self._momenta, strict=True):
            assert matrix.grad is not None
            direction = _orthogonal(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95).flatten(1))
            matrix.mul_(1 - rate * self._decay)
            matrix.sub_(direction.view_as(matrix), alpha=rate * 0.2 * max(direction.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
