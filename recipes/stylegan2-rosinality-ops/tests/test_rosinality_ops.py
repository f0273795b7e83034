"""fused_leaky_relu and upfirdn2d, called through the source's unmodified Python."""

import importlib

import pytest
import setuptools  # noqa: F401  # supplies distutils, which one copy of the source imports
import torch
from resampling import assert_agree, random, resample

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

fused_act = importlib.import_module("upstream.op.fused_act")
upfirdn2d = importlib.import_module("upstream.op.upfirdn2d")


def test_the_kernels_are_the_wheels():
    assert fused_act.fused.__name__ == "stylegan2_rosinality_ops.fused"
    assert upfirdn2d.upfirdn2d_op.__name__ == "stylegan2_rosinality_ops.upfirdn2d"


@pytest.mark.parametrize("shape", [(2, 5, 9, 7), (3, 5)], ids=str)
def test_fused_leaky_relu(shape):
    def reference(x, b):
        shifted = x + b.reshape(-1, *[1] * (x.ndim - 2))
        return 2**0.5 * torch.nn.functional.leaky_relu(shifted, 0.2)

    assert_agree(fused_act.fused_leaky_relu, reference, [random(*shape), random(5, seed=1)])


@pytest.mark.parametrize("taps", [3, 4, 6])
@pytest.mark.parametrize(("up", "down", "pad"), [(1, 1, (2, 1)), (2, 1, (2, 1)), (1, 2, (1, 1))])
def test_upfirdn2d(taps, up, down, pad, monkeypatch):
    monkeypatch.delattr(upfirdn2d, "upfirdn2d_native", raising=False)  # upstream's slow fallback
    kernel = random(taps, taps, seed=2).detach()
    assert_agree(
        lambda x: upfirdn2d.upfirdn2d(x, kernel, up=up, down=down, pad=pad),
        lambda x: resample(x, kernel, up, down, pad * 2),
        [random(2, 3, 19, 26)],
    )
