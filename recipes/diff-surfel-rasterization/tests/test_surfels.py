"""The surfel rasterizer against ray-plane intersections in double precision.

The surfels are wide and faint, so that neither the low-pass filter nor the tile bounds show.
"""

import pytest
import torch
from diff_surfel_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from torch.nn.functional import normalize

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

WIDTH, HEIGHT, TAN_X, TAN_Y = 70, 45, 0.6, 0.4
BACKGROUND = (0.1, 0.4, 0.7)


def make_scene(count):
    generator = torch.Generator().manual_seed(count)

    def uniform(low, high):
        low, high = torch.tensor(low), torch.tensor(high)
        values = low + (high - low) * torch.rand(count, len(low), generator=generator)
        return values.double().cuda().requires_grad_()

    return {
        "means3D": uniform([-1.2, -0.8, 3.5], [1.2, 0.8, 5.0]),
        "scales": uniform([0.25] * 2, [0.45] * 2),
        "rotations": uniform([1.0, -0.25, -0.25, -0.5], [1.0, 0.25, 0.25, 0.5]),
        "opacities": uniform([0.1], [0.28]),
        "colors_precomp": uniform([0.0] * 3, [1.0] * 3),
    }


def rasterize(scene):
    """Colour, expected depth, alpha and normal, as eight channels."""
    lens = [[1 / TAN_X, 0, 0, 0], [0, 1 / TAN_Y, 0, 0], [0, 0, 1, -0.01], [0, 0, 1, 0]]
    settings = GaussianRasterizationSettings(
        image_height=HEIGHT,
        image_width=WIDTH,
        tanfovx=TAN_X,
        tanfovy=TAN_Y,
        bg=torch.tensor(BACKGROUND).cuda(),
        scale_modifier=1.0,
        viewmatrix=torch.eye(4).cuda(),
        projmatrix=torch.tensor(lens).T.contiguous().cuda(),
        sh_degree=0,
        campos=torch.zeros(3).cuda(),
        prefiltered=False,
        debug=False,
    )
    inputs = {name: value.float() for name, value in scene.items()}
    inputs.update(rotations=normalize(inputs["rotations"]), means2D=0 * inputs["means3D"].detach())
    image, _, extras = GaussianRasterizer(settings)(**inputs)
    return torch.cat([image, extras[:5]])


def expect(scene):
    means, turn = scene["means3D"], normalize(scene["rotations"])

    def turned(axis):
        axis = means.new_tensor(axis).expand_as(means)
        twist = 2 * torch.cross(turn[:, 1:], axis, dim=-1)
        return axis + turn[:, :1] * twist + torch.cross(turn[:, 1:], twist, dim=-1)

    across, up, normal = turned([1, 0, 0]), turned([0, 1, 0]), turned([0, 0, 1])
    y, x = torch.cartesian_prod(torch.arange(HEIGHT), torch.arange(WIDTH)).to(means).T
    slopes = [((2 * x + 1) / WIDTH - 1) * TAN_X, ((2 * y + 1) / HEIGHT - 1) * TAN_Y]
    rays = torch.stack([*slopes, torch.ones_like(x)], -1)
    height = (normal * means).sum(-1, keepdim=True)
    depth = height / (normal @ rays.T)
    hits = depth[..., None] * rays - means[:, None]
    local = hits @ torch.stack([across, up], -1) / scene["scales"][:, None]
    alpha = scene["opacities"] * torch.exp(-local.square().sum(-1) / 2)

    order = means[:, 2].argsort()
    alpha = (alpha * (alpha >= 1 / 255))[order]
    light = torch.cat([torch.ones_like(alpha[:1]), (1 - alpha).cumprod(0)])
    weights = alpha * light[:-1]
    channels = [
        scene["colors_precomp"][order].T @ weights
        + means.new_tensor(BACKGROUND)[:, None] * light[-1],
        (depth[order] * weights).sum(0, keepdim=True),
        1 - light[-1:],
        (-height.sign() * normal)[order].T @ weights,
    ]
    return torch.cat(channels).reshape(-1, HEIGHT, WIDTH)


@pytest.mark.parametrize("count", [1, 40])
def test_colour_depth_alpha_and_normal(count):
    scene = make_scene(count)
    wanted = expect(scene)
    assert wanted[4].max() > 0.1, "the scene shows nothing"
    error = (rasterize(scene) - wanted).abs().amax(0)
    # A pixel or two may fall on the other side of the cut-off, or on a surfel's very centre.
    assert (error > 2e-4).sum() <= 4
    assert error.max() < 0.03


@pytest.mark.parametrize("channels", [(0, 3), (3, 4), (4, 5), (5, 8)], ids=str)
def test_gradients(channels):
    scene = make_scene(40)
    weights = torch.zeros(8, HEIGHT, WIDTH)
    weights[slice(*channels)].normal_(generator=torch.Generator().manual_seed(1))
    got, wanted = (
        torch.autograd.grad((draw(scene) * weights.cuda()).sum(), [*scene.values()])
        for draw in (rasterize, expect)
    )
    errors = {
        name: ((one - other).norm() / other.norm().clamp(min=1e-9)).item()
        for name, one, other in zip(scene, got, wanted)
    }
    assert all(error < 1e-2 for error in errors.values()), errors
