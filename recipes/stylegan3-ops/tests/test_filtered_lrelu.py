"""filtered_lrelu, called through NVIDIA's unmodified Python."""

import pytest
import torch
from resampling import assert_agree, random, resample
from upstream.torch_utils.ops import filtered_lrelu

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    # It warns when it has no fused kernel for the parameters and composes other operations.
    pytest.mark.filterwarnings("error:filtered_lrelu called with parameters"),
]


@pytest.mark.parametrize(
    ("up", "down", "up_taps", "down_taps"),
    [(2, 2, (12,), (12,)), (4, 2, (24,), (12,)), (2, 2, (12,), (12, 12))],
)
def test_filtered_lrelu(up, down, up_taps, down_taps, monkeypatch):
    monkeypatch.delattr(filtered_lrelu, "_filtered_lrelu_ref")
    fu, fd = (random(*taps, seed=5).detach().float() / 4 for taps in (up_taps, down_taps))
    padding = [9, 8, 9, 8]

    def fused(x, b):
        options = {"up": up, "down": down, "padding": padding, "gain": 1.5, "clamp": 2}
        return filtered_lrelu.filtered_lrelu(x.float(), fu, fd, b.float(), **options)

    def reference(x, b):
        fine = up**2 * resample(x + b[:, None, None], fu, up, padding=padding)
        return resample((1.5 * torch.nn.functional.leaky_relu(fine, 0.2)).clamp(-2, 2), fd, 1, down)

    assert_agree(fused, reference, [random(2, 3, 20, 24), random(3, seed=1)], tolerance=1e-3)
    assert filtered_lrelu._plugin.__name__ == "stylegan3_ops.filtered_lrelu_plugin"
