"""Marker wheels: empty distributions, each of which accepts one exact torch build.

A requirement cannot say "any patch of 2.11 with CUDA 13.0". A choice among markers can.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wheelfarm.matrix.facts import torch_releases, undotted
from wheelfarm.wheels.archive import pure_wheel
from wheelfarm.wheels.labels import MARKER_PROJECT, marker_series


@dataclass(frozen=True)
class Marker:
    torch_build: str
    filename: str
    content: bytes


def marker_wheels(torch: str, cuda: str, extra_patches: Sequence[str] = ()) -> Iterator[Marker]:
    """A marker's version is TORCH.CUDA.PATCH.1, or .0 for PyPI's torch."""
    release = torch_releases()[torch]
    extra = [int(v.rpartition(".")[2]) for v in extra_patches if v.startswith(f"{torch}.")]
    for patch in sorted({*release.patches_with(cuda), *extra}):
        version, exact = f"{marker_series(torch, cuda)}.{patch}", f"{torch}.{patch}"
        yield _marker(f"{version}.1", f"{exact}+cu{undotted(cuda)}", "any")
        # The same unlabelled version on Windows is a CPU build.
        if cuda == release.pypi_cuda:
            yield _marker(f"{version}.0", exact, "manylinux1_x86_64")


def _marker(version: str, torch_build: str, platform: str) -> Marker:
    fields = {
        "Summary": f"Marks an environment whose torch is {torch_build}",
        "Requires-Dist": f"torch==={torch_build}",
    }
    return Marker(torch_build, *pure_wheel(MARKER_PROJECT, version, fields, {}, platform))
