"""Scatter and segment reductions against a loop over the groups."""

import pytest
import torch
import torch_scatter

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

GROUPS = 23
REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


def data(ordered, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    index = torch.randint(GROUPS - 1, (400,), generator=generator)
    index[index >= 7] += 1  # group 7 stays empty
    values = torch.randn(400, 5, generator=generator, dtype=dtype)
    return values.cuda().requires_grad_(), (index.sort().values if ordered else index).cuda()


def pointers(index):
    return torch.searchsorted(index, torch.arange(GROUPS + 1, device="cuda"))


def assert_reduces(got, values, index, reduce, empty=0.0):
    groups = [values[index == group] for group in range(GROUPS)]
    wanted = torch.stack(
        [reduce(rows, 0) if len(rows) else values.new_full((5,), empty) for rows in groups]
    )
    torch.testing.assert_close(got, wanted)
    weights = torch.linspace(1, 2, got.numel()).to(got).view_as(got)
    torch.testing.assert_close(*(torch.autograd.grad(y, values, weights) for y in (got, wanted)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("layout", ["scatter", "coo", "csr"])
def test_reductions_and_their_gradients(layout, name, dtype):
    values, index = data(layout != "scatter", dtype)
    if layout == "scatter":
        got = torch_scatter.scatter(values, index, 0, dim_size=GROUPS, reduce=name)
    elif layout == "coo":
        got = torch_scatter.segment_coo(values, index, dim_size=GROUPS, reduce=name)
    else:
        got = torch_scatter.segment_csr(values, pointers(index), reduce=name)
    assert_reduces(got, values, index, REDUCTIONS[name])


def test_product():
    values, index = data(False)
    got = torch_scatter.scatter_mul(values, index, 0, dim_size=GROUPS)
    assert_reduces(got, values, index, torch.prod, empty=1.0)


def test_argmax_points_at_the_maximum():
    values, index = data(False)
    maxima, rows = torch_scatter.scatter_max(values, index, 0, dim_size=GROUPS)
    filled = index.unique()
    assert torch.equal(values.gather(0, rows[filled]), maxima[filled])
    assert rows[7].tolist() == [len(values)] * 5


def test_gathers():
    values, index = data(True)
    table = values[:GROUPS].detach()
    assert torch.equal(torch_scatter.gather_coo(table, index), table[index])
    assert torch.equal(torch_scatter.gather_csr(table, pointers(index)), table[index])
