"""Finding the first real error among a failed build's commands, warnings and tracebacks."""

import re
from dataclasses import dataclass, field

_COMPILER_ERROR = re.compile(
    r"""(?x)
    \(\d+\):\ (?:catastrophic\ )?error\b          # nvcc
    | :\d+:\ (?:fatal\ )?error:                   # GCC
    | ^\S*(?:g\+\+|gcc|cc1plus|cc1):\ (?:fatal\ )?error:
    | ^(?:nvcc|ptxas|nvlink|fatbinary)\b.{0,300}?\b(?:fatal|error)\s*:
    | :\ (?:undefined\ reference\ to|multiple\ definition\ of|cannot\ find\ -l)
    | No\ space\ left\ on\ device
    | ^Killed$
    """
)
_PYTHON_ERROR = re.compile(r"(?:[\w.]*(?:Error|Exception)|error): ")
_CONTEXT_LINES = 3
_WIDEST = 300


@dataclass
class ErrorFinder:
    """Fed one line at a time, so that the error survives any amount of later output."""

    _compiler: list[str] = field(default_factory=list)
    _wants_context: bool = False
    _python: str | None = None

    def feed(self, line: str) -> None:
        if self._compiler:
            self._wants_context &= line.startswith(" ") and len(self._compiler) <= _CONTEXT_LINES
            if self._wants_context:
                self._compiler.append(line[:_WIDEST])
        elif not line.startswith(" ") and _COMPILER_ERROR.search(line[:2000]):
            self._compiler, self._wants_context = [line[:2000]], True
        elif _PYTHON_ERROR.match(line):
            self._python = line[:_WIDEST]  # the last, since chained tracebacks end with the cause

    @property
    def first_error(self) -> str | None:
        return "\n".join(self._compiler) or self._python
