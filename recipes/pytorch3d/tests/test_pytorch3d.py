"""PyTorch3D's kernels against brute force and closed forms."""

import math

import pytest
import torch
from pytorch3d.loss import chamfer_distance
from pytorch3d.ops import knn_points
from pytorch3d.renderer.mesh.rasterize_meshes import rasterize_meshes
from pytorch3d.renderer.points.pulsar import Renderer
from pytorch3d.renderer.points.rasterize_points import rasterize_points
from pytorch3d.structures import Meshes, Pointclouds
from pytorch3d.utils import ico_sphere

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

SIZE = 32


def cloud(*shape, seed=0):
    """In view, at depths from 1 to 3."""
    points = torch.rand(*shape, 3, generator=torch.Generator().manual_seed(seed)) * 2 - 1
    return (points + torch.tensor([0, 0, 2.0])).cuda().requires_grad_()


def pixel_centres():
    """x runs to the left and y upwards."""
    steps = 1 - (2 * torch.arange(SIZE).cuda() + 1) / SIZE
    return torch.cartesian_prod(steps, steps).flip(-1)


def assert_same_with_gradients(got, wanted, inputs):
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    for one, other in zip(*(torch.autograd.grad(y.square().sum(), inputs) for y in (got, wanted))):
        assert (one - other).norm() < 1e-3 * other.norm()


@pytest.mark.parametrize("neighbours", [1, 8, 40])
def test_knn(neighbours):
    one, other = cloud(2, 300), cloud(2, 200, seed=1)
    found = knn_points(one, other, K=neighbours)
    wanted = (one[:, :, None] - other[:, None]).square().sum(-1).topk(neighbours, largest=False)
    assert (found.idx != wanted.indices).float().mean() < 1e-3  # ties
    assert_same_with_gradients(found.dists, wanted.values, [one, other])


def test_chamfer():
    one, other = cloud(2, 300), cloud(2, 200, seed=1)
    squared = (one[:, :, None] - other[:, None]).square().sum(-1)
    wanted = squared.amin(1).mean() + squared.amin(2).mean()
    assert_same_with_gradients(chamfer_distance(one, other)[0], wanted, [one, other])


@pytest.mark.parametrize("bin_size", [0, 8])
def test_point_rasterizer(bin_size):
    points = cloud(150)
    index, depth, _ = rasterize_points(Pointclouds([points]), SIZE, 0.1, 1, bin_size=bin_size)
    covers = (pixel_centres()[:, None] - points[:, :2]).square().sum(-1) < 0.1**2
    nearest = (points[:, 2] + 100 * ~covers).min(-1)
    hit = covers.any(-1)
    assert index.flatten().tolist() == nearest.indices.masked_fill(~hit, -1).tolist()
    assert_same_with_gradients(depth.flatten()[hit], nearest.values[hit], [points])


@pytest.mark.parametrize("bin_size", [0, 8])
def test_mesh_rasterizer(bin_size):
    corners = cloud(12, 3)
    mesh = Meshes([corners.flatten(0, 1)], [torch.arange(36).reshape(12, 3).cuda()])
    faces, depth, _, _ = rasterize_meshes(mesh, SIZE, faces_per_pixel=1, bin_size=bin_size)
    flat = torch.nn.functional.pad(corners[..., :2].double(), (0, 1), value=1)
    pixels = torch.nn.functional.pad(pixel_centres().double(), (0, 1), value=1)
    barycentric = pixels @ torch.inverse(flat)
    covers = (barycentric > 0).all(-1)
    nearest = ((barycentric * corners[:, None, :, 2]).sum(-1) + 100 * ~covers).min(0)
    hit = covers.any(0)
    assert faces.flatten().tolist() == nearest.indices.masked_fill(~hit, -1).tolist()
    assert_same_with_gradients(depth.flatten()[hit], nearest.values[hit].float(), [corners])


def test_pulsar_draws_a_disc_of_the_right_size_and_colour():
    size, focal, sensor, distance, radius = 200, 5.0, 2.0, 25.0, 1.0
    colour = torch.tensor([[0.2, 0.5, 0.8]], device="cuda", requires_grad=True)
    image = Renderer(size, size, 1).cuda()(
        torch.tensor([[0, 0, distance]]).cuda(),
        colour,
        torch.tensor([radius]).cuda(),
        torch.tensor([0, 0, 0, 0, 0, 0, focal, sensor]).cuda(),
        gamma=1e-4,
        max_depth=45.0,
    )
    torch.testing.assert_close(image[size // 2, size // 2], colour[0], atol=1e-3, rtol=0)
    assert image[0, 0].tolist() == [1, 1, 1]
    area = math.pi * (radius * focal / distance * size / sensor) ** 2
    assert (image[..., 0] < 0.6).sum().item() == pytest.approx(area, rel=0.03)
    (gradient,) = torch.autograd.grad(image[..., 1].sum(), colour)
    # Pulsar averages a sphere's gradient over its pixels.
    assert gradient[0].tolist() == pytest.approx([0, 1, 0], abs=1e-3)


def test_ico_sphere():
    sphere = ico_sphere(3, "cuda")
    assert (len(sphere.verts_packed()), len(sphere.faces_packed())) == (642, 1280)
    torch.testing.assert_close(sphere.verts_packed().norm(dim=-1), torch.ones(642).cuda())
    assert sphere.faces_areas_packed().sum().item() == pytest.approx(4 * math.pi, rel=0.01)
