"""Compiling a .cu file as nvcc would, but with pruned headers and with known kernels reused."""

from ..config import StepSettings
from ..files import read, write
from ..pruning.pruner import Pruner
from .kernels import Kernels
from .plan import Plan
from .runner import DeclinedError, Runner

# What nvcc gives the host for a kernel that the GPU's pass did not instantiate.
_STUB_WITHOUT_KERNEL = "{ ::cudaLaunchKernel(0, 0, 0, 0, 0, 0);}"
_REFUSAL = '{ __asm__(".error \\"no such kernel\\"");}'


def compile_cuda(plan: Plan, settings: StepSettings, pruner: Pruner, runner: Runner) -> int:
    """Return for how many architectures the PTX was reused."""
    kernels = Kernels(plan, settings, pruner, runner)
    first = kernels.prepare_first()
    host_code = plan.cudafe.input
    runner.preprocess(plan.preprocessors[host_code].line, host_code)
    write(host_code, pruner.for_host(read(host_code)))
    # Whichever runs first names the unit: cudafe++ in newer toolkits, and cicc in older ones.
    if "--gen_module_id_file" in plan.cudafe.words:
        runner.run(plan.cudafe.line)
        kernels.make_all(first)
    else:
        kernels.make_all(first)
        runner.run(plan.cudafe.line)
    runner.run(plan.fatbinary.line)
    write(plan.host.input, _refusing_missing_kernels(read(plan.host.input)))
    runner.run(plan.host.line)
    return kernels.reused


def _refusing_missing_kernels(text: str) -> str:
    """The GPU's pass saw less of the host's code, so make any kernel that it missed an error."""
    if "__wrapper__device_stub_" in text and _STUB_WITHOUT_KERNEL not in text:
        raise DeclinedError("this nvcc starts kernels in an unknown way")
    return text.replace(_STUB_WITHOUT_KERNEL, _REFUSAL)
