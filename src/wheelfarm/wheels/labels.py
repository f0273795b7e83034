"""Versions and requirements that make pip choose the wheel for the installed torch."""

from wheelfarm.matrix.facts import undotted
from wheelfarm.matrix.target import Target
from wheelfarm.recipe.model import RecipeFile, SourceKind

MARKER_PROJECT = "wheelfarm-torch"


def wheel_version(spec: RecipeFile, target: Target, source: SourceKind, source_digest: str) -> str:
    """For example 0.0.0+torch.2.11.cu130.1.

    In a local version a word sorts below any number. So each qualifier, standing where a full
    upstream build has its revision, puts the wheel below that build: archs < dev < fallback.
    """
    label = ["torch", target.torch, target.variant]
    if not target.has_default_archs:
        label.append("archs" + "x".join(map(undotted, target.archs)))
    if source != "upstream":
        label.append("fallback" if source == "fallback" else f"dev{source_digest[:10]}")
    return f"{spec.version}+{'.'.join(label)}.{spec.revision}"


def marker_series(torch: str, cuda: str) -> str:
    return f"{torch}.{undotted(cuda)}"


def torch_requirements(target: Target) -> list[str]:
    series = marker_series(target.torch, target.cuda)
    return [f"torch=={target.torch}.*", f"{MARKER_PROJECT}=={series}.*"]


def file_stem(project: str) -> str:
    return project.replace("-", "_")
