"""The steps that nvcc would run, as `nvcc --dryrun` lists them."""

import os
import re
import shlex
from typing import NamedTuple

from .runner import DeclinedError

_CICC_FILES = (
    *("--gen_c_file_name", "--stub_file_name", "--gen_device_file_name", "--include_file_name"),
    *("--module_id_file_name", "--orig_src_file_name", "--orig_src_path_name", "-o"),
)
_STANDARD_OR_NAMING = re.compile(r"--c\+\+\d\d|--gen_module_id_file")
# With these, a kernel's code depends on where it stands in the text, or on other units.
_NEEDS_THE_WHOLE_TEXT = re.compile(r"-g|--?device-(c|debug)|--?generate-line-info|-o?lto")


class Step(NamedTuple):
    line: str
    words: list[str]

    def value(self, option: str) -> str:
        if option not in self.words[:-1]:
            raise DeclinedError(f"nvcc gives {os.path.basename(self.words[0])} no {option}")
        return self.words[self.words.index(option) + 1]

    @property
    def output(self) -> str:
        return self.value("-o")

    @property
    def input(self) -> str:
        return self.words[self.words.index("-o") - 1 if "-o" in self.words else -1]

    @property
    def options(self) -> list[str]:
        """Return what decides the result of cicc's optimizer or of ptxas, apart from the input."""
        return [
            word
            for before, word in zip(self.words, self.words[1:], strict=False)
            if before not in _CICC_FILES
            and word != self.input
            and not _STANDARD_OR_NAMING.fullmatch(word)
        ]


class Plan(NamedTuple):
    variables: dict[str, str]
    preprocessors: dict[str, Step]  # by the file that each writes
    cudafe: Step  # writes the host's C++
    cicc: list[Step]  # each writes one architecture's PTX; the first also the host's stubs
    ptxas: list[Step]
    fatbinary: Step
    host: Step
    temporary: set[str]


def read_plan(listing: str) -> Plan:
    variables: dict[str, str] = {}
    steps: dict[str, list[Step]] = {}
    for line in re.findall(r"(?m)^#\$ (.*)", listing):
        if assignment := re.fullmatch(r"(\w+)=(.*)", line):
            variables[assignment[1]] = assignment[2]
        elif not line.startswith(("rm ", "-- Filter Dependencies")):
            words = shlex.split(line)
            kind = next((each for each in ("-E", "-c") if each in words), None)
            steps.setdefault(kind or os.path.basename(words[0]), []).append(Step(line, words))
    single = ("cudafe++", "fatbinary", "-c")
    is_known = steps.keys() | {"ptxas"} == {*single, "-E", "cicc", "ptxas"}
    if not is_known or any(len(steps[kind]) > 1 for kind in single):
        raise DeclinedError("nvcc would run other steps than usual")
    (cudafe,), (fatbinary,), (host,) = (steps[kind] for kind in single)
    stubs = cudafe.value("--stub_file_name")
    cicc = sorted(
        steps["cicc"], key=lambda step: not step.value("--stub_file_name").endswith(stubs)
    )
    if any(_NEEDS_THE_WHOLE_TEXT.fullmatch(word) for word in cicc[0].words):
        raise DeclinedError("it has debug information or relocatable device code")
    preprocessors = {step.output: step for step in steps["-E"]}
    if preprocessors.keys() != {step.input for step in (cudafe, *cicc)}:
        raise DeclinedError("nvcc would run other steps than usual")
    named = {word.rpartition("=")[2] for each in steps.values() for s in each for word in s.words}
    temporary = {name for name in named if name.startswith(f"{host.output}.")}
    ptxas = steps.get("ptxas", [])
    return Plan(variables, preprocessors, cudafe, cicc, ptxas, fatbinary, host, temporary)
