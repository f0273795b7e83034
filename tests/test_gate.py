"""From a bundle to the stable index. Where a GPU is needed, torch is told that it has one."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers.commands import Home, ok
from helpers.installers import stand_in_build
from helpers.projects import write_files

from wheelfarm.evidence import Evidence
from wheelfarm.index.gate import why_not_stable
from wheelfarm.matrix.target import default_archs
from wheelfarm.recipe.cells import Cell
from wheelfarm.records import Records
from wheelfarm.testing import gpu
from wheelfarm.testing.verdict import binary_hashes, code_for, judge
from wheelfarm.wheels.shipped.bundle_main import _run

needs_toolchain = pytest.mark.toolchain

PRETEND_GPU = """
import sys
if "session.py" in " ".join(sys.orig_argv):
    import torch
    torch.cuda.is_available = lambda: True
    torch.cuda.get_device_capability = lambda: (8, 9)
    torch.cuda.get_device_name = lambda: "Pretend GPU"
    torch.cuda.synchronize = lambda: None
"""
GOOD_TEST = "import tiny_ops\ndef test(): assert tiny_ops.answer() == 42"


@pytest.fixture
def farm(tiny_farm, tmp_path):
    shutil.copytree(tiny_farm.path, tmp_path / "home")
    return Home(tmp_path / "home", tiny_farm.cache)


def give_test(farm, source):
    recipe = farm.path / "recipes/tiny-ops/recipe.toml"
    write_files(recipe.parent, {"tests/test_it.py": source})
    recipe.write_text(recipe.read_text() + 'gpu = ["tests/test_it.py"]')


@pytest.fixture
def run_elsewhere(farm, provisioner, tmp_path):
    """Export, run the bundle in an environment with only torch and pytest, and import."""
    offline = replace(provisioner, scratch=tmp_path)
    venv = offline.provision(offline.lock(["pytest"])).make_venv(tmp_path / "offline")
    write_files(venv.site, {"sitecustomize.py": PRETEND_GPU})

    def run(source):
        give_test(farm, source)
        farm.ok("test", "tiny-ops", "--export", venv.folder / "测试 bundle.pyz")
        ok(venv.python, "测试 bundle.pyz", cwd=venv.folder, env=venv.environment)
        return farm.run("test", "--import", venv.folder / "wheelfarm-results.json")

    return run


@needs_toolchain
def test_a_pass_opens_the_gate(farm, run_elsewhere):
    assert "no passing GPU test" in farm.run("publish", "--to", "stable").stderr
    imported = run_elsewhere(GOOD_TEST)
    assert imported.returncode == 0, imported.stderr
    assert "Ran 8.6 on Pretend GPU" in imported.stderr
    assert "Only compiled: 9.0" in imported.stderr

    # With fewer architectures than the default, it stays off the URL for everybody.
    assert "/stable/torch-2.11-cu130/simple/" in farm.ok("run", "tiny-ops", *farm.CELL).stdout
    assert not (farm.path / "wheelhouse-index/stable/simple/tiny-ops").exists()
    (status,) = farm.json("status", "--json")
    assert (status["state"], status["archs_tested"]) == ("stable", ["8.6"])


@needs_toolchain
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (GOOD_TEST.replace("42", "43"), "1 of 1 tests failed"),
        ("import pytest\ndef test(): pytest.skip('later')", "every test was skipped"),
        (f"{GOOD_TEST}\ndef test_crash(): __import__('os').abort()", "crashed"),
        (f"{GOOD_TEST}\ndef test_quit(): __import__('os')._exit(0)", "crashed with exit code 0"),
        (
            "import contextlib, torch.utils.cpp_extension as e\n"
            "def test():\n with contextlib.suppress(Exception): e.load('op', ['op.cu'])",
            "op would have been compiled just in time",
        ),
    ],
    ids=["wrong", "skipped", "crash", "quiet-exit", "swallowed-compile"],
)
def test_anything_else_keeps_it_shut(farm, run_elsewhere, source, reason):
    imported = run_elsewhere(source)
    assert (imported.returncode, reason in imported.stderr) == (1, True), imported.stderr
    refused = farm.run("publish", "--to", "stable")
    assert (refused.returncode, reason in refused.stderr) == (1, True)
    assert not (farm.path / "wheelhouse-index/stable").exists()


@needs_toolchain
def test_a_run_here_records_what_it_found(farm):
    give_test(farm, GOOD_TEST)
    opened = farm.farm()
    (build,) = Records(opened).builds()
    record = gpu.run_here(Cell(opened.recipes(["tiny-ops"])[0], build.target), build, opened)
    assert Records(opened).gpu_tests(build.wheel) == [record]
    assert record.evidence.binaries == binary_hashes(farm.wheel("tiny-ops"))
    assert record.evidence.machine.torch == "2.11.0+cu130"
    if not gpu.has_gpu():
        assert (record.outcome, "has no GPU" in record.reason) == ("inconclusive", True)
        assert "--export" in farm.run("test").stderr
        result = farm.ok("run", "tiny-ops", *farm.CELL)
        assert ("there is no GPU" in result.stderr, "/staging/simple/" in result.stdout) == (
            True,
            True,
        )


def test_a_bundles_time_limit_ends_the_session(tmp_path):
    assert _run(["/bin/sleep", "600"], 0.1, str(tmp_path / "log")) is None


@pytest.fixture
def built(home, target):
    """A wheel with default architectures, and a function that makes evidence for it."""
    target = replace(target, archs=default_archs("2.11", "13.0"))
    build = stand_in_build(home.farm(), "simple-knn", target)
    wheel = Records(home.farm()).path_of(build.wheel)

    def evidence(machine=(), **changes):
        usual = {"python": "3.12.3", "platform": "linux-x86_64", "torch": "2.11.0+cu130"}
        usual |= {"cuda": "13.0", "gpu": {"name": "A", "arch": "9.0"}}
        return {
            "recipe": "simple-knn",
            "sha256": build.wheel.sha256,
            "machine": usual | dict(machine),
            "tests": {"t": {"outcome": "passed"}},
            "binaries": binary_hashes(wheel),
            "completed": True,
            "exit_code": 0,
            "seconds": 1,
            "output": "",
        } | changes

    evidence.judged = lambda **changes: judge(Evidence(**evidence(**changes)), target, wheel)
    return evidence


@pytest.mark.parametrize(
    ("changes", "outcome", "reason"),
    [
        ({}, "passed", "1 passed"),
        ({"machine": {"gpu": None}}, "inconclusive", "no GPU"),
        ({"machine": {"torch": "2.12.0+cu130"}}, "inconclusive", "has torch 2.12.0"),
        ({"machine": {"torch": "2.11.0.dev1+cu130"}}, "inconclusive", "has torch 2.11.0.dev1"),
        ({"machine": {"torch": "2.11.0+cu128", "cuda": "12.8"}}, "inconclusive", "cu128"),
        ({"machine": {"python": "3.13.0"}}, "inconclusive", "Python 3.13"),
        ({"machine": {"gpu": {"name": "V", "arch": "7.0"}}}, "inconclusive", "no code for the V"),
        ({"tests": {}, "exit_code": 5}, "inconclusive", "none was found"),
        ({"binaries": {}}, "inconclusive", "loaded none"),
        ({"binaries": {"simple_knn/_C.so": "0" * 64}}, "inconclusive", "not this wheel's"),
        ({"exit_code": None}, "failed", "timed out"),
        ({"exit_code": -11}, "failed", "exited with -11"),
    ],
)
def test_verdicts(built, changes, outcome, reason):
    record = built.judged(**changes)
    assert (record.outcome, reason in record.reason) == (outcome, True)
    assert (why_not_stable([record]) is None) == (outcome == "passed")


def test_the_latest_run_on_each_gpu_decides(built):
    passed, failed = built.judged(), built.judged(exit_code=1)
    elsewhere = built.judged(machine={"gpu": {"name": "B", "arch": "8.6"}})
    no_gpu = built.judged(machine={"gpu": None})
    assert why_not_stable([failed, passed, no_gpu]) is None
    assert "failed its GPU tests" in why_not_stable([passed, failed])
    assert "failed its GPU tests" in why_not_stable([failed, elsewhere])


def test_which_code_a_gpu_runs(target):
    found = {gpu: code_for(gpu, target) for gpu in ("8.0", "8.6", "8.9", "9.0", "12.0")}
    assert found == {"8.0": None, "8.6": "8.6", "8.9": "8.6", "9.0": "9.0", "12.0": "9.0 PTX"}


def import_results(home, *results):
    (home.path / "r.json").write_text(json.dumps({"format": 1, "results": results}), "utf-16")
    return home.run("test", "--import", "r.json")


def test_a_pass_is_for_those_very_bytes(home, built):
    assert "does not hold" in import_results(home, built(), built(sha256="0" * 64)).stderr
    assert not list(home.path.glob("records/gpu-tests/*"))
    assert [import_results(home, built()).returncode for _ in range(2)] == [0, 0]
    assert len(list(home.path.glob("records/gpu-tests/*/*"))) == 1
    assert home.ok("publish", "--to", "stable").stdout.endswith("/stable/simple/\n")

    (first,) = Records(home.farm()).builds()
    stand_in_build(home.farm(), "simple-knn", first.target, "2", content=b"rebuilt")
    refused = home.run("publish", "--to", "stable")
    assert (refused.returncode, "cu130.2-cp312" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1, "results": [{}]}', "[" * 100_000], ids=range(4)
)
def test_an_unreadable_result_file_is_refused(home, text):
    write_files(home.path, {"r.json": text})
    result = home.run("test", "--import", "r.json")
    assert (result.returncode, "r.json" in result.stderr) == (2, True)
