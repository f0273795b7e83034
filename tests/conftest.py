import os
import shutil
import signal
from pathlib import Path

import platformdirs
import pytest
from helpers.commands import Home
from helpers.projects import write_tiny_recipe
from hypothesis import settings

from wheelfarm.matrix.selection import Selection, select
from wheelfarm.toolchain.provision import Provisioner

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_CACHE = Path(os.environ.get("WHEELFARM_CACHE") or platformdirs.user_cache_path("wheelfarm"))


@pytest.fixture(scope="session", autouse=True)
def _isolated():
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV", "WHEELFARM_COMPILE_CACHE"):
            patch.delenv(name, raising=False)
        # No test may reach a real git server. Bundled recipes take their fallbacks.
        patch.setenv("GIT_ALLOW_PROTOCOL", "file")
        yield


@pytest.fixture
def home(tmp_path):
    """A farm with an empty cache, for tests that need no compiler."""
    return Home(tmp_path / "home", tmp_path / "cache")


@pytest.fixture(scope="session")
def target():
    return select(Selection(("2.11",), (), ("3.12",), ("linux-x86_64",), ("8.6", "9.0")))[0]


@pytest.fixture(scope="session")
def provisioned(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("provisioned") / "home", SHARED_CACHE)


@pytest.fixture(scope="session")
def provisioner(provisioned, target):
    farm = provisioned.farm()
    with farm.cache.scratch() as scratch:
        yield Provisioner(farm, target, scratch, None)


@pytest.fixture(scope="session")
def toolchain(provisioner):
    return provisioner.provision(provisioner.lock([]))


@pytest.fixture(scope="session")
def make_build_home(provisioned, toolchain, tmp_path_factory):
    """Farms that share one toolchain, but no compiled code."""

    def make(name="home"):
        made = Home(tmp_path_factory.mktemp("farm") / name, SHARED_CACHE)
        shutil.copytree(provisioned.path / "locks", made.path / "locks")
        return made

    return make


@pytest.fixture
def build_home(make_build_home):
    return make_build_home()


@pytest.fixture(scope="session")
def tiny_farm(make_build_home):
    """A farm that has built and published the tiny extension. Tests must not change it."""
    farm = make_build_home()
    write_tiny_recipe(farm.path)
    farm.ok("run", "tiny-ops", *farm.CELL)
    return farm
