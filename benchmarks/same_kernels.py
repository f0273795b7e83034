"""Whether the farm's reused kernels are those of a stock build. About 1 CPU-hour.

    python benchmarks/same_kernels.py FOLDER [WORK...]

It takes the farm's wheels from the folder of compile_cost.py, and builds each recipe with stock pip
for each later torch. A file that holds bindings too is also built for the later Python.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_work import FIRST, WORK, Stack, cell_in, farm_in
from elftools.elf.elffile import ELFFile
from stock import stock_build

# These parts of a name hold a hash of the file's path and of its first function's name.
GENERATED = re.compile(r"(\d+)(?=_GLOBAL__N_|_INTERNAL_)")
KERNEL_SECTION = re.compile(r"\.(text|nv\.constant2)\.(.*)")

root = Path(sys.argv[1]).resolve()
farm = farm_in(root)


def without_generated_parts(name: str) -> str:
    while found := GENERATED.search(name):
        name = name[: found.start()] + name[found.end() + int(found[1]) :]
    return name


def kernels_in(wheel: Path, cuobjdump: Path) -> Counter[tuple[str, str, str, bytes]]:
    """Count each kernel's instructions and constants, with its architecture and name."""
    found: Counter[tuple[str, str, str, bytes]] = Counter()
    with zipfile.ZipFile(wheel) as archive:
        for module in (name for name in archive.namelist() if name.endswith(".so")):
            with tempfile.TemporaryDirectory() as folder:
                command = [cuobjdump, "-xelf", "all", archive.extract(module, folder)]
                subprocess.run(command, cwd=folder, capture_output=True, check=True)
                for cubin in Path(folder).glob("*.cubin"):
                    with cubin.open("rb") as stream:
                        for section in ELFFile(stream).iter_sections():
                            if part := KERNEL_SECTION.fullmatch(section.name):
                                name = without_generated_parts(part[2])
                                found[cubin.suffixes[-2], part[1], name, section.data()] += 1
    return found


def stock_wheel(work: str, recipe: str, stack: Stack) -> Path:
    folder = root / work / "same-kernels" / recipe
    if not list((wheels := folder / "-".join(stack)).glob("*.whl")):
        logs = (root / work / "farm" / recipe / "home/logs").rglob("*.log")
        lines = "".join(log.read_text() for log in logs)
        ptx_once = sorted(set(re.findall(r"wheelfarm: (\S+): .*PTX once", lines)))
        stock_build(cell_in(farm, work, recipe, stack), farm, folder, "", wheels, ptx_once)
    return next(wheels.glob("*.whl"))


def check(work: str, recipe: str) -> bool:
    are_same = True
    for stack in (each for each in WORK[work].stacks if each[0] != FIRST[0] or work == "one-file"):
        like = stack if work == "one-file" else (stack[0], FIRST[1])
        theirs = stock_wheel(work, recipe, like)
        (ours,) = (root / work / "farm" / recipe / "-".join(stack)).glob("*.whl")
        cuobjdump = root / work / "same-kernels" / recipe / "work/compilers/bin/cuobjdump"
        stock, farms = (kernels_in(wheel, cuobjdump) for wheel in (theirs, ours))
        # Stock has a copy of CUB's empty kernel in each file that includes CUB, even if unused.
        missing = [key for key in stock - farms if not (key in farms and "EmptyKernel" in key[2])]
        differing = {(arch, name) for arch, _, name, _ in [*missing, *(farms - stock)]}
        total = sum(count for (_, kind, _, _), count in farms.items() if kind == "text")
        print(f"{recipe}, torch {stack[0]}, Python {stack[1]}: {len(differing)} of {total} differ")
        for arch, name in sorted(differing)[:5]:
            print(f"  {arch} {name}")
        are_same &= bool(total) and not differing
    return are_same


recipes = [(work, recipe) for work in sys.argv[2:] or WORK for recipe in WORK[work].recipes]
with ThreadPoolExecutor(2) as pool:
    sys.exit(not all(list(pool.map(lambda each: check(*each), recipes))))
