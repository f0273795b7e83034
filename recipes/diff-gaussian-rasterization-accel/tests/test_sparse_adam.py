"""SparseGaussianAdam: Adam without bias correction, on the visible Gaussians only."""

import pytest
import torch
from diff_gaussian_rasterization import SparseGaussianAdam

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_three_steps():
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(500, 3, generator=generator).cuda().requires_grad_()
    optimizer = SparseGaussianAdam([values], lr=0.1, eps=1e-8)
    wanted = values.detach().clone()
    mean, square = torch.zeros(2, 500, 3).cuda()
    for _ in range(3):
        values.grad = torch.randn(500, 3, generator=generator).cuda()
        seen = torch.rand(500, generator=generator).cuda() < 0.5
        optimizer.step(seen, 500)
        mean[seen] = 0.9 * mean[seen] + 0.1 * values.grad[seen]
        square[seen] = 0.999 * square[seen] + 0.001 * values.grad[seen].square()
        wanted[seen] -= 0.1 * mean[seen] / (square[seen].sqrt() + 1e-8)
    torch.testing.assert_close(values.detach(), wanted, rtol=1e-4, atol=1e-4)
