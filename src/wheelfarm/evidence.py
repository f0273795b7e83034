"""What a GPU test run reports, and its record."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from wheelfarm.recipe.fields import Sha256
from wheelfarm.support.documents import Stored

Outcome = Literal["passed", "failed", "inconclusive"]


class Gpu(Stored):
    name: str
    arch: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,2}\.[0-9]$")]
    driver: str | None = None


class Machine(Stored):
    python: str
    platform: str
    torch: str
    cuda: str | None
    gpu: Gpu | None


class SingleTest(Stored):
    outcome: Literal["passed", "failed", "skipped"]
    reason: str = ""


class Evidence(Stored):
    recipe: str
    sha256: Sha256
    started: AwareDatetime | None = None
    machine: Machine | None = None
    tests: dict[str, SingleTest]
    compiles: list[str] = []
    binaries: dict[str, str] = {}
    completed: bool = False
    exit_code: int | None  # None after a time-out
    seconds: float
    output: str

    def named(self, outcome: str) -> list[str]:
        return [name for name, test in self.tests.items() if test.outcome == outcome]


class ResultFile(Stored):
    format: Literal[1]
    results: list[Evidence]


class GpuRecord(Stored):
    format: Literal[1] = 1
    # "inconclusive" says nothing about the wheel: no GPU, say, or another torch.
    outcome: Outcome
    reason: str
    # The wheel's code that this GPU runs, such as "8.6", or "12.0 PTX".
    ran_arch: str | None
    evidence: Evidence
