"""Second-order gradients for code whose gradfix files switch themselves off after torch 1.9.

R1 regularisation with augmentation differentiates the gradient of grid_sample, which torch cannot.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch


def _sample(image: Any, grid: Any) -> Any:
    return torch.nn.functional.grid_sample(image, grid, "bilinear", "zeros", align_corners=False)


class _Linear(torch.autograd.Function):  # type: ignore[misc]  # torch is not installed for mypy
    """For a fixed grid, sampling is linear. So it and its transpose are each other's gradient."""

    @staticmethod
    def forward(ctx: Any, values: Any, grid: Any, image_shape: Any, transposed: bool) -> Any:
        ctx.save_for_backward(grid)
        ctx.rest = (image_shape, not transposed)
        if not transposed:
            return _sample(values, grid)
        with torch.enable_grad():
            image = values.new_zeros(image_shape).requires_grad_()
            return torch.autograd.grad(_sample(image, grid), image, values)[0]

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return _Linear.apply(gradient, *ctx.saved_tensors, *ctx.rest), None, None, None


def grid_sample(input: Any, grid: Any) -> Any:
    if grid.requires_grad:
        return _sample(input, grid)
    return _Linear.apply(input, grid, input.shape, False)


def mend(module: ModuleType) -> None:
    state = vars(module)
    if "grid_sample" in state:
        state["grid_sample"] = grid_sample
    elif "_should_use_custom_op" in state:
        # torch's own convolutions have second derivatives. This only ends a warning at every call.
        state["_should_use_custom_op"] = lambda input: False
