"""Following names from some declarations to all others that matter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .declarations import Declaration, as_member
from .source import Edit

# The compiler looks these up by itself, for range loops, `new`, `typeid`, `<<<` and the like.
_IMPLICIT = """
    std __cxxabiv1 begin end get tuple_size tuple_element initializer_list type_info byte requires
    align_val_t nothrow_t bad_alloc destroying_delete_t terminate source_location
    strong_ordering weak_ordering partial_ordering coroutine_traits coroutine_handle
    __cudaPushCallConfiguration
"""
# Should a kernel call such a function after all, this does not compile.
_NO_BODY = "{ throw; }"


class Placed(NamedTuple):
    start: int
    namespaces: tuple[str, ...]  # nothing in a namespace can be found unless its name appears
    declaration: Declaration
    needs_host_bodies: bool = True

    @property
    def end(self) -> int:
        return self.start + len(self.declaration.statement.code)

    @property
    def methods(self) -> Iterator["Placed"]:
        for at, method in self.declaration.methods:
            yield Placed(self.start + at, (), method, self.needs_host_bodies)

    @property
    def loses_its_body(self) -> bool:
        return self.declaration.has_host_body and not self.needs_host_bodies


class Reach:
    """Which of the `optional` declarations matter to code that uses these `names`."""

    def __init__(self, optional: Sequence[Placed], names: set[str]) -> None:
        self._optional = optional
        self.kept: set[int] = set()  # by position
        self.used = names | {form for n in _IMPLICIT.split() for form in (n, as_member(n))}
        self._waiting: dict[str, list[Placed]] = defaultdict(list)
        kinds: dict[bool, set[str]] = {True: set(), False: set()}
        for each in optional:
            if not each.declaration.is_import:
                kinds[each.declaration.is_class].update(each.declaration.names)
        self._only_classes = kinds[True] - kinds[False]
        pending = list(optional)
        while pending:
            pending += self._consider(pending.pop())

    def _consider(self, placed: Placed) -> Iterator[Placed]:
        """Keep it, or let it wait for a name. Yield what must be considered next."""
        if placed.start in self.kept:
            return
        if missing := self._missing(placed):
            for name in missing:
                self._waiting[name].append(placed)
            return
        self.kept.add(placed.start)
        yield from placed.methods
        declaration = placed.declaration
        uses = declaration.uses_before_body if placed.loses_its_body else declaration.uses
        for name in uses - self.used:
            self.used.add(name)
            yield from self._waiting.pop(name, ())

    def _missing(self, placed: Placed) -> Sequence[str]:
        """Return names of which one must appear before the declaration can matter."""
        declaration, used = placed.declaration, self.used
        if declaration.names and used.isdisjoint(declaration.names):
            return declaration.names
        served = self._only_classes.intersection(declaration.serves)
        return [n for n in (*placed.namespaces, *declaration.owners, *served) if n not in used][:1]

    def edits(self) -> Iterator[Edit]:
        """Yield the edits that remove all that does not matter."""
        for placed in self._optional:
            yield from self._edits_of(placed)

    def _edits_of(self, placed: Placed) -> Iterator[Edit]:
        if placed.start not in self.kept:
            yield Edit(placed.start, placed.end)
        elif placed.loses_its_body:
            yield Edit(placed.start + placed.declaration.statement.last_block, placed.end, _NO_BODY)
        else:
            for method in placed.methods:
                yield from self._edits_of(method)
