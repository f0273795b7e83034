"""What kernel_time.py runs for each recipe, at the sizes of real training."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch

RECIPES = Path(__file__).resolve().parents[1] / "recipes"
Workloads = dict[str, Callable[[], object]]


def uniform(*shape: int) -> torch.Tensor:
    return torch.rand(shape, device="cuda")


def simple_knn() -> Workloads:
    from simple_knn._C import distCUDA2

    points = uniform(1_000_000, 3)
    return {"1,000,000 points": lambda: distCUDA2(points)}


def rasterizer() -> Workloads:
    sys.path.append(str(RECIPES / "diff-gaussian-rasterization/tests"))
    from splat_scenes import make_rasterizer, make_scene

    scene = {name: values.float() for name, values in make_scene(500_000, spread=2.0).items()}
    scene["scales"] *= 0.05
    for values in scene.values():
        values.requires_grad_()
    draw = make_rasterizer()
    draw.raster_settings = draw.raster_settings._replace(image_width=1920, image_height=1080)
    return {"500,000 splats at 1080p": lambda: draw(**scene)[0].sum().backward()}


def gsplat() -> Workloads:
    from gsplat import rasterization, rasterization_2dgs

    count = 500_000
    means = (uniform(count, 3) - 0.5) * 4 + torch.tensor([0, 0, 5], device="cuda")
    scene = [means, uniform(count, 4), uniform(count, 3) * 0.02, uniform(count)]
    scene = [each.requires_grad_() for each in (*scene, uniform(count, 16, 3))]
    intrinsics = torch.tensor([[[1500.0, 0, 960], [0, 1500, 540], [0, 0, 1]]], device="cuda")
    view = (torch.eye(4, device="cuda")[None], intrinsics, 1920, 1080)
    return {
        "500,000 splats at 1080p": lambda: (
            rasterization(*scene, *view, sh_degree=3)[0].sum().backward()
        ),
        "as many surfels": lambda: (
            rasterization_2dgs(*scene, *view, sh_degree=3)[0].sum().backward()
        ),
    }


def fused_ssim() -> Workloads:
    from fused_ssim import fused_ssim

    one, other = uniform(4, 3, 1080, 1920).requires_grad_(), uniform(4, 3, 1080, 1920)
    return {"four images at 1080p": lambda: fused_ssim(one, other).backward()}


def deformable_attention() -> Workloads:
    import MultiScaleDeformableAttention as Attention

    shapes = torch.tensor([[100, 152], [50, 76], [25, 38], [13, 19]], device="cuda")
    sizes = shapes.prod(1)
    pixels = int(sizes.sum())
    inputs = [uniform(2, pixels, 8, 32), shapes, sizes.cumsum(0) - sizes]
    inputs += [uniform(2, pixels, 8, 4, 4, 2), uniform(2, pixels, 8, 4, 4)]

    def both_passes() -> object:
        output = Attention.ms_deform_attn_forward(*inputs, 64)
        return Attention.ms_deform_attn_backward(*inputs, output, 64)

    return {"an encoder layer": both_passes}


def pointnet2_ops() -> Workloads:
    from pointnet2_ops import pointnet2_utils as ops

    cloud, features = uniform(16, 8192, 3), uniform(16, 64, 8192).requires_grad_()

    def layer() -> None:
        chosen = ops.furthest_point_sample(cloud, 1024)
        centres = ops.gather_operation(cloud.mT.contiguous(), chosen).mT.contiguous()
        pooled = ops.grouping_operation(features, ops.ball_query(0.1, 32, cloud, centres)).sum(-1)
        distances, nearest = ops.three_nn(cloud, centres)
        ops.three_interpolate(pooled, nearest, distances).sum().backward()

    return {"16 clouds of 8,192 points": layer}


WORKLOADS = {
    "simple-knn": simple_knn,
    "diff-gaussian-rasterization": rasterizer,
    "gsplat": gsplat,
    "fused-ssim": fused_ssim,
    "multiscaledeformableattention": deformable_attention,
    "pointnet2-ops": pointnet2_ops,
}
