"""What the host's compiler and a GPU's need of a preprocessed file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from ..includes import is_under
from .declarations import FOR_THE_GPU, WORD, declaration_of, is_instantiation, uses_in
from .python_module import module_definition, needs_python
from .reach import Placed, Reach
from .source import Edit, Source, UnreadableError
from .statements import Statement, statements

# GCC calls C functions that the code never names, and so does the code that nvcc generates.
_CALLED_BY_COMPILERS = re.compile(r"/sysroot/|/crt/|/(?:cuda_runtime\w*|[a-z]+_types)\.h$")


class Pruner:
    """Prunes the passes of one unit, which share most of their text. The project stays whole."""

    def __init__(self, folders: Mapping[str, Sequence[str]]) -> None:
        """Take the folders of the "toolkit", of "torch" and of "python"."""
        self._folders = folders
        self._origin = cache(self._find_origin)
        self._declaration_of = cache(declaration_of)
        self._scopes: dict[str, list[Placed]] = {}
        self._inline_namespaces: set[str] = set()
        self._used_for_gpu: set[str] = set()

    def for_gpu(self, text: str) -> tuple[str, set[str]]:
        """Keep the host's code only as far as it decides which kernels are instantiated.

        Also return the files of the optional declarations that were kept.
        """
        source = Source(text)
        roots, foreign = self._own_and_foreign(source)
        module = module_definition(roots)
        removed, optional = list(module or []), []
        starts = {placed.start for placed in removed}
        roots = [placed for placed in roots if placed.start not in starts]
        for placed, path in foreign:
            declaration, origin = placed.declaration, self._origin(path)
            if module is not None and (origin == "python" or needs_python(placed, path)):
                removed.append(placed)
            elif declaration.acts_by_itself and FOR_THE_GPU.search(declaration.statement.code):
                roots.append(placed)
            else:
                # nvcc lets kernels call many of the standard library's functions.
                optional.append(Placed(*placed[:3], needs_host_bodies=origin == "toolkit"))
        reach = Reach(optional, self._names_in(roots))
        self._used_for_gpu = reach.used
        edits = (Edit(placed.start, placed.end) for placed in removed)
        files = {path for placed, path in foreign if placed.start in reach.kept}
        return source.edited(sorted([*reach.edits(), *edits])), files

    def for_host(self, text: str) -> str:
        """Also keep what the last GPU pass uses, because nvcc adds that pass's stubs."""
        source = Source(text)
        roots, foreign = self._own_and_foreign(source)
        _refuse_instantiated_foreign_classes(roots)
        optional: list[Placed] = []
        for placed, path in foreign:
            is_called = not placed.namespaces and _CALLED_BY_COMPILERS.search(path)
            (roots if placed.declaration.acts_by_itself or is_called else optional).append(placed)
        return source.edited(Reach(optional, self._names_in(roots) | self._used_for_gpu).edits())

    def _find_origin(self, path: str) -> str | None:
        path = os.path.abspath(path)
        return next((name for name, each in self._folders.items() if is_under(path, each)), None)

    def _own_and_foreign(self, source: Source) -> tuple[list[Placed], list[tuple[Placed, str]]]:
        own, foreign = [], []
        for placed in self._read(statements(source.code, 0, len(source.code))):
            path = source.file_at(placed.start + placed.declaration.statement.body)
            if self._origin(path):
                foreign.append((placed, path))
            else:
                own.append(placed)
        return own, foreign

    def _names_in(self, roots: Sequence[Placed]) -> set[str]:
        names = uses_in(" ".join(placed.declaration.statement.code for placed in roots))
        return names.union(self._inline_namespaces, *(placed.namespaces for placed in roots))

    def _read(self, found: Iterable[tuple[int, Statement]]) -> Iterator[Placed]:
        for start, statement in found:
            if not statement.is_scope:
                yield Placed(start, (), self._declaration_of(statement))
                continue
            if statement.code not in self._scopes:
                self._scopes[statement.code] = list(self._read_scope(statement))
            for at, namespaces, declaration, _ in self._scopes[statement.code]:
                yield Placed(start + at, namespaces, declaration)

    def _read_scope(self, scope: Statement) -> Iterator[Placed]:
        names = tuple(WORD.findall(scope.outline.partition("namespace")[2]))
        if "inline" in scope.outline.split():
            self._inline_namespaces.update(names, ["inline"])
        for at, inner, declaration, _ in self._read(scope.inside()):
            yield Placed(at, names + inner, declaration)


def _refuse_instantiated_foreign_classes(own: Sequence[Placed]) -> None:
    """Such a class gives all of its functions to other units, whatever this one names."""
    declared = {name for placed in own for name in placed.declaration.names}
    for placed in own:
        statement = placed.declaration.statement
        words = statement.outline.split()
        is_class = is_instantiation(statement) and words[1] in ("class", "struct")
        if is_class and words[-2] not in declared:
            raise UnreadableError
