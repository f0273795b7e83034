"""distCUDA2 against a brute-force search in double precision."""

import pytest
import torch
from simple_knn._C import distCUDA2

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def random_points(count, seed=0):
    return torch.randn(count, 3, generator=torch.Generator().manual_seed(seed)).cuda()


def brute_force(points):
    points = points.double()
    means = []
    for rows in points.split(512):
        squared = (rows[:, None] - points[None]).square().sum(-1)
        # The nearest of the four is the point itself.
        means.append(squared.topk(4, largest=False).values[:, 1:].mean(-1))
    return torch.cat(means).float()


def assert_matches(points):
    torch.testing.assert_close(distCUDA2(points), brute_force(points), rtol=1e-5, atol=0)


# The search works in boxes of 1024 points.
@pytest.mark.parametrize("count", [4, 5, 1023, 1024, 1025, 50_000])
def test_random_cloud(count):
    assert_matches(random_points(count))


def test_grid_spacing_is_known_exactly():
    axis = torch.arange(12.0, device="cuda") * 0.5
    assert distCUDA2(torch.cartesian_prod(axis, axis, axis)).unique().tolist() == [0.25]


def test_clusters_of_very_different_density():
    assert_matches(torch.cat([random_points(3000, 1) * 0.01, random_points(3000, 2) * 50 + 200]))


def test_flat_cloud():
    assert_matches(random_points(3000) * torch.tensor([1.0, 1.0, 0.0], device="cuda"))


def test_duplicates_count_as_neighbours():
    assert_matches(random_points(700).repeat(2, 1))


def test_strided_input():
    assert_matches(random_points(6000)[::2])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (torch.Tensor.cpu, "needs a CUDA tensor"),
        (torch.Tensor.double, "needs float32"),
        (torch.Tensor.flatten, "needs shape"),
        (torch.Tensor.t, "needs shape"),
    ],
)
def test_bad_input_raises_and_leaves_the_gpu_usable(spoil, message):
    with pytest.raises(RuntimeError, match=message):
        distCUDA2(spoil(random_points(10)))
    assert_matches(random_points(10))


def test_empty_input():
    result = distCUDA2(random_points(0))
    assert (result.shape, result.is_cuda) == ((0,), True)
    assert_matches(random_points(10))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_tensors_device():
    assert_matches(random_points(2000).to("cuda:1"))
    assert torch.cuda.current_device() == 0
