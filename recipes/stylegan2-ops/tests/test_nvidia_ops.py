"""bias_act and upfirdn2d, called through NVIDIA's unmodified Python."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import wheelfarm_hook
from resampling import assert_agree, random, resample
from torch.nn import functional
from torch.utils import cpp_extension
from upstream.torch_utils import custom_ops
from upstream.torch_utils.ops import bias_act, conv2d_gradfix, grid_sample_gradfix, upfirdn2d

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

PACKAGE = os.environ.get("WHEELFARM_TEST_PROJECT", "stylegan2-ops").replace("-", "_")
ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": torch.relu,
    "lrelu": lambda x: functional.leaky_relu(x, 0.2),
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "elu": functional.elu,
    "selu": torch.selu,
    "softplus": functional.softplus,
    "swish": functional.silu,
}


@pytest.fixture(autouse=True)
def _no_slow_fallback(monkeypatch):
    monkeypatch.delattr(bias_act, "_bias_act_ref")
    monkeypatch.delattr(upfirdn2d, "_upfirdn2d_ref")


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_bias_act(name):
    assert_agree(
        lambda x, b: bias_act.bias_act(x, b, act=name, gain=1.5),
        lambda x, b: 1.5 * ACTIVATIONS[name](x + b[:, None, None]),
        [random(2, 5, 9, 7), random(5, seed=1)],
    )
    assert bias_act._plugin.__name__ == f"{PACKAGE}.bias_act_plugin"


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float16, 2e-3)])
def test_bias_act_clamps_in_lower_precision(dtype, tolerance):
    x = random(2, 5, 9, 7).to(dtype)
    wanted = functional.leaky_relu(x.double(), 0.2).clamp(-0.25, 0.25)
    got = bias_act.bias_act(x, act="lrelu", gain=1, clamp=0.25)
    assert (got - wanted).abs().max() < tolerance


@pytest.mark.parametrize("taps", [(4, 4), (3, 5), (8,)], ids=str)
@pytest.mark.parametrize(
    ("up", "down", "padding"),
    [(1, 1, [2, 1, 2, 1]), (2, 1, [2, 1, 0, 3]), (1, 2, [1, 1, 1, 1]), (3, 2, [-1, 2, 4, -2])],
)
def test_upfirdn2d(taps, up, down, padding):
    kernel = random(*taps, seed=2).detach().float()
    assert_agree(
        lambda x: upfirdn2d.upfirdn2d(x, kernel, up=up, down=down, padding=padding),
        lambda x: resample(x, kernel, up, down, padding),
        [random(2, 3, 19, 26)],
    )
    assert upfirdn2d._plugin.__name__ == f"{PACKAGE}.upfirdn2d_plugin"


def test_a_changed_kernel_is_left_to_the_compiler(tmp_path, monkeypatch, capsys):
    def compiler(*args, **kwargs):
        raise NotImplementedError

    monkeypatch.setattr(cpp_extension, "_jit_compile", compiler)
    for path in Path(bias_act.__file__).parent.glob("bias_act.*"):
        shutil.copy(path, tmp_path)
    with open(tmp_path / "bias_act.h", "a") as header:
        header.write("\n#define FORKED\n")
    sources = [str(tmp_path / name) for name in ("bias_act.cpp", "bias_act.cu")]
    with pytest.raises(NotImplementedError):
        custom_ops.get_plugin("bias_act_plugin", sources, extra_cuda_cflags=["--use_fast_math"])
    assert capsys.readouterr().err.count("its sources or flags differ") == 1


def sample_by_hand(image, grid):
    """Bilinear sampling as products with tent functions, which torch can differentiate twice."""
    tents = [
        (
            1 - (((grid[..., axis, None] + 1) * size - 1) / 2 - torch.arange(size).cuda()).abs()
        ).relu()
        for axis, size in enumerate(image.shape[:1:-1])
    ]
    return torch.einsum("nijx,nijy,ncyx->ncij", *tents, image)


def test_r1_through_augmentation_with_the_gradfix_mend(monkeypatch):
    for module in (conv2d_gradfix, grid_sample_gradfix):
        monkeypatch.setattr(module, "enabled", True)  # as the training loop does
    wheelfarm_hook.enable(gradfix=True)
    grid = 0.5 * random(2, 10, 12, 2, seed=3).detach()
    blur = random(4, 4, seed=4).detach().float()

    def discriminator(image, weight, bias):
        augmented = grid_sample_gradfix.grid_sample(upfirdn2d.upfirdn2d(image, blur, up=2), grid)
        features = conv2d_gradfix.conv2d(augmented, weight)
        return bias_act.bias_act(features, bias, act="lrelu", gain=1)

    def reference(image, weight, bias):
        augmented = sample_by_hand(resample(image, blur, up=2), grid)
        return functional.leaky_relu(functional.conv2d(augmented, weight, bias), 0.2)

    inputs = [random(2, 3, 8, 9), random(4, 3, 3, 3, seed=1), random(4, seed=2)]
    assert_agree(discriminator, reference, inputs)
