"""Plain PyTorch references, and a comparison that goes as far as second derivatives."""

import torch
from torch.nn import functional


def random(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).cuda().requires_grad_()


def resample(image, taps, up=1, down=1, padding=(0, 0, 0, 0)):
    """Insert zeros, pad or crop, convolve, and keep every `down`th pixel."""
    batch, channels, height, width = image.shape
    spread = image.new_zeros(batch * channels, 1, height * up, width * up)
    spread[:, 0, ::up, ::up] = image.flatten(0, 1)
    taps = (torch.outer(taps, taps) if taps.ndim == 1 else taps).to(image)
    filtered = functional.conv2d(functional.pad(spread, padding), taps.flip(0, 1)[None, None])
    return filtered[:, 0, ::down, ::down].unflatten(0, (batch, channels))


def derivatives(function, inputs):
    """The value, a gradient, and the gradient of a penalty on that gradient, as R1 takes."""
    value = function(*inputs).double()
    loss = (value.square() * random(*value.shape, seed=9).detach()).sum()
    first = torch.autograd.grad(loss, inputs, create_graph=True)
    second = torch.autograd.grad(first[0].square().sum(), inputs)
    return [value, *first, *second]


def assert_agree(function, reference, inputs, tolerance=1e-5):
    for got, wanted in zip(derivatives(function, inputs), derivatives(reference, inputs)):
        assert got.shape == wanted.shape
        assert (got - wanted).norm() <= tolerance * wanted.norm()
