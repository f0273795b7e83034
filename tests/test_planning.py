"""Named matrices, shards for GitHub Actions, and estimates."""

import dataclasses
import json

import pytest
from helpers.installers import stand_in_build
from hypothesis import given
from hypothesis import strategies as st

from wheelfarm.matrix.target import all_targets
from wheelfarm.recipe.cells import plan
from wheelfarm.recipe.library import bundled_folder, load_recipes
from wheelfarm.runners.shards import shards

RECIPES = load_recipes(bundled_folder(), [], {})


def possible(home, *arguments):
    cells = home.json("plan", *arguments, "--format", "json")
    return [json.dumps(cell) for cell in cells if not cell["excluded"]]


@given(st.sets(st.sampled_from(all_targets()), max_size=30), st.integers(30, 256))
def test_each_cell_is_in_one_shard_within_the_limit(targets, limit):
    cells = plan(RECIPES, list(targets))
    cut = shards(cells, limit)
    assert len({shard.name for shard in cut}) == len(cut) <= limit
    assert sorted(id(cell) for shard in cut for cell in shard.cells) == sorted(map(id, cells))


def test_the_whole_matrix_fits_github(home):
    jobs = home.json("plan", "--matrix", "all", "--format", "github")["include"]
    assert 128 < len(jobs) <= 256
    assert sum(job["cells"] for job in jobs) == len(possible(home, "--matrix", "all"))


def test_the_shards_arguments_select_their_cells(home):
    selectors = ("pytorch3d", "simple-knn", "--torch", "2.0+cu118", "--arch", "8.6")
    jobs = home.json("plan", *selectors, "--format", "github")["include"]
    selected = [cell for job in jobs for cell in possible(home, *job["arguments"].split())]
    assert (len(jobs), sorted(selected)) == (4, sorted(possible(home, *selectors)))


def test_popular_has_cells_for_each_of_its_torches_and_can_be_replaced(home):
    cells = map(json.loads, possible(home, "--matrix", "popular"))
    assert len({(cell["torch"], cell["cuda"]) for cell in cells}) == 12
    home.configure('[matrix.popular]\ntorch = "2.11"\npython = "3.12"\nplatform = "linux"')
    assert len(possible(home, "--matrix", "popular")) == len(RECIPES)


@pytest.mark.parametrize(("archs", "hours"), [("8.6,9.0", "2.0"), ("7.5,8.0,8.6,9.0", "3.0")])
def test_the_estimate_follows_the_records(home, target, archs, hours):
    for python, seconds in (("3.11", 3600), ("3.12", 1800)):
        other = dataclasses.replace(target, python=python)
        stand_in_build(home.farm(), "simple-knn", other, core_seconds=seconds)
    selectors = ("--torch", "2.11", "--python", "3.11,3.12,3.13", "--platform", "linux")
    said = home.ok("plan", "simple-knn", "gsplat", *selectors, "--arch", archs).stderr
    assert f"6 cells: about {hours} CPU-hours" in said
    assert "6 GB of toolchains" in said
    assert "no record of gsplat" in said
