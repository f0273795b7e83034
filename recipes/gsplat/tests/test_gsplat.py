"""A picture with a closed form, which owes nothing to gsplat's own reference code."""

import gsplat
import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_one_round_gaussian_and_its_gradients():
    scale, opacity = (torch.tensor([v], device="cuda", requires_grad=True) for v in (0.2, 0.3))
    image, _, _ = gsplat.rasterization(
        means=torch.tensor([[0.0, 0, 4]]).cuda(),
        quats=torch.tensor([[1.0, 0, 0, 0]]).cuda(),
        scales=scale.expand(1, 3),
        opacities=opacity,
        colors=torch.ones(1, 3).cuda(),
        viewmats=torch.eye(4)[None].cuda(),
        Ks=torch.tensor([[[100.0, 0, 24], [0, 100, 24], [0, 0, 1]]]).cuda(),
        width=48,
        height=48,
    )
    offsets = (torch.arange(48.0).cuda() - 23.5).square()
    variance = (scale * 100 / 4).square() + 0.3
    alpha = opacity * torch.exp(-(offsets[:, None] + offsets) / (2 * variance))
    got, wanted = image[0, :, :, 0], alpha * (alpha >= 1 / 255)
    torch.testing.assert_close(got, wanted, atol=1e-5, rtol=0)
    gradients = (torch.autograd.grad(each.sum(), [scale, opacity]) for each in (got, wanted))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=0)
