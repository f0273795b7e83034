"""fused_ssim against SSIM written with convolutions in double precision."""

import pytest
import torch
from fused_ssim import fused_ssim

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def reference(one, other, padding):
    bell = torch.exp(-torch.arange(-5.0, 6.0).square() / (2 * 1.5**2)).to(one)
    window = (torch.outer(bell, bell) / bell.sum() ** 2).expand(one.shape[1], 1, 11, 11)

    def mean(image):
        return torch.nn.functional.conv2d(image, window, padding=padding, groups=one.shape[1])

    a, b = mean(one), mean(other)
    variances = mean(one * one) - a * a + mean(other * other) - b * b
    luminance = (2 * a * b + 0.01**2) / (a * a + b * b + 0.01**2)
    return (luminance * (2 * (mean(one * other) - a * b) + 0.03**2) / (variances + 0.03**2)).mean()


def images(shape):
    generator = torch.Generator().manual_seed(0)
    one, noise = torch.rand(2, *shape, generator=generator).cuda()
    return one.requires_grad_(), 0.7 * one.detach() + 0.3 * noise


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("shape", [(1, 3, 64, 64), (2, 1, 37, 101), (3, 5, 12, 33)])
def test_value_and_gradient(shape, padding):
    one, other = images(shape)
    got, wanted = fused_ssim(one, other, padding), reference(one.double(), other.double(), padding)
    assert got.item() == pytest.approx(wanted.item(), abs=1e-5)
    (gradient,), (wanted_gradient,) = (torch.autograd.grad(each, one) for each in (got, wanted))
    assert (gradient - wanted_gradient).norm() < 1e-4 * wanted_gradient.norm()


def test_an_image_is_like_itself():
    one, _ = images((1, 3, 40, 40))
    assert fused_ssim(one, one, train=False).item() == pytest.approx(1, abs=1e-5)
