"""Which names must appear elsewhere before a declaration can matter.

C++ finds a declaration by its name, so one whose name appears nowhere else cannot change the
program. Whatever acts without being named, or is not understood here, is said to act by itself.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .statements import ANGLES, Statement, outline_of

# Patterns for outlines.
_OWNERS = r"(?P<owners>(?:\w+ (?:@ )?:: )*+)"
_SPECIFIERS = r"(?P<specifiers>(?:(?:(?:requires|& &|\| \|) \(\)|\w+|::|[@*&]|\| \|) )*?)"
_CLASS = re.compile(
    r"(?:(?:extern )?template (?:@ )?)*(?:requires .*? )?(?P<typedef>typedef )?"
    rf"(?P<key>class|struct|union|enum(?: class| struct)?)(?: {_OWNERS}(?P<name>\w+)"
    r"(?P<arguments> @)?)?(?: final)?(?: : .*)?"
)
_FUNCTION = re.compile(
    rf"{_SPECIFIERS}{_OWNERS}(?P<name>(?:~ )?\w+) (?:@ )?\(\)"
    r"(?: const| volatile| &| noexcept| override| final)*"
    r"(?: = \w+| (?::|requires) [^=]*(?:= \w+)?)?"
)
_VARIABLE = re.compile(rf"{_SPECIFIERS}{_OWNERS}(?P<name>\w+)(?: @)?(?: \[[^=,]*\])?(?: =[^,]*)?")
_ALIAS = re.compile(r"(?:template @ )?(?:using|concept|namespace) (\w+) =.*|using [^,]*:: (\w+)")
_PLAIN_TYPE = re.compile(r"(?:const )?(?:(?:at|c10|std|torch) :: )?(\w+)(?: @)?(?: const| [*&])*")

# Patterns for code.
WORD = re.compile(r"[A-Za-z_]\w*")
FOR_THE_GPU = re.compile(r"\(\((?:device|global|constant|shared|managed)\)\)")
_USE = re.compile(r"(?:\.|->)[A-Za-z_]\w*+(?=\()|[A-Za-z_]\w*")
_TEMPLATE = re.compile(r"template\s*<\s*[^>\s]")
_ALWAYS_EMITTED = re.compile(r"[(,]\s*_*(?:used|constructor|destructor)_*\s*[(),]")
_STATIC_MEMBER = re.compile(r"(?:static\s+inline|inline\s+static)(?!\s+constexpr)[^(;]*[={;]")
_FUNCTION_TYPEDEF = re.compile(r"\s*typedef[^(),]*\(\s*\*?\s*(\w+)\s*\)\s*\([^()]*\)\s*")
_DEDUCED = re.compile(r"[(,]\s*(?:const\s+)?(?:\w+::)*(\w+)\s*<([^<>()]*)>[\s&]*\w*\s*(?=[,)])")

_EMITTED_ON_DEMAND = {"static", "inline", "__inline", "__inline__", "constexpr", "consteval"}
_CALLED_WITHOUT_NAME = {"virtual", "override", "final", "friend", "operator", "~"}
_BODY_IS_PART_OF_THE_TYPE = {"constexpr", "consteval", "auto", "template"}


def as_member(name: str) -> str:
    """Return the form of a name that `x.name()` uses. Every other use counts as both forms."""
    return f".{name}"


def uses_in(code: str) -> set[str]:
    words = set(_USE.findall(code))
    free = {word for word in words if word[0] not in ".-"}
    return free | {as_member(word.lstrip(".->")) for word in words}


@dataclass
class Declaration:
    """It matters if all of `owners` appear, and one of `names` if it has any."""

    statement: Statement
    names: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    # It is for these types alone. If such a name means nothing but a class, it must appear too.
    serves: tuple[str, ...] = ()
    acts_by_itself: bool = False
    is_class: bool = False
    is_import: bool = False  # it only makes a name known in another namespace
    # A function that no kernel can call, and that instantiates the same whoever calls it.
    has_host_body: bool = False

    @cached_property
    def methods(self) -> list[tuple[int, "Declaration"]]:
        """Return a class's member functions, each with its position."""
        return list(_methods(self.statement, is_in_template=False)) if self.is_class else []

    @cached_property
    def uses(self) -> set[str]:
        """Return the names in it, apart from those in `methods`."""
        code, parts, position = self.statement.code, [], 0
        for start, method in self.methods:
            parts.append(code[position:start])
            position = start + len(method.statement.code)
        return uses_in(" ".join([*parts, code[position:]]))

    @cached_property
    def uses_before_body(self) -> set[str]:
        return uses_in(self.statement.code[: self.statement.last_block])


def is_instantiation(statement: Statement) -> bool:
    return bool(re.match("template [^@]", statement.outline))


def declaration_of(statement: Statement) -> Declaration:
    """Describe a statement that stands in a namespace."""
    return _understood(statement) or Declaration(statement, acts_by_itself=True)


def _understood(statement: Statement) -> Declaration | None:
    head, outline = statement.head, statement.outline
    if not outline or outline.startswith(("using namespace ", "static_assert ")):
        return Declaration(statement)
    if is_instantiation(statement) or ("__attribute" in head and _ALWAYS_EMITTED.search(head)):
        return None
    is_template = "template" in outline and bool(_TEMPLATE.search(head))
    if found := _CLASS.fullmatch(outline):
        return _class(statement, found)
    if found := _ALIAS.fullmatch(outline):
        name = found[1] or found[2]
        keeps_meaning = bool(found[2]) or outline.endswith(f":: {name}")
        names = () if name == "operator" else (name,)
        return Declaration(statement, names, is_import=keeps_meaning)
    if outline.startswith("typedef "):
        found = _VARIABLE.fullmatch(outline)
        name = found["name"] if found else (_FUNCTION_TYPEDEF.fullmatch(head) or [None, None])[1]
        return Declaration(statement, (name,)) if name and not statement.has_block else None
    if found := _FUNCTION.fullmatch(outline):
        return (
            _function(statement, found) if is_template or _is_optional(statement, found) else None
        )
    return _variable(statement, is_template)


def _variable(statement: Statement, is_template: bool) -> Declaration | None:
    if not (found := _VARIABLE.fullmatch(statement.whole_outline)):
        return None
    specifiers, owners = set(found["specifiers"].split()), tuple(WORD.findall(found["owners"]))
    if statement.has_block and specifiers & {"class", "struct", "union", "enum", "namespace"}:
        return None  # it defines more than the variable
    has_value = statement.has_block or "=" in statement.outline
    is_constant = "constexpr" in specifiers and not FOR_THE_GPU.search(statement.head)
    if is_template or is_constant or ("extern" in specifiers and not has_value):
        return Declaration(statement, () if owners else (found["name"],), owners)
    return None


def _is_optional(statement: Statement, function: re.Match[str]) -> bool:
    """Return whether a function that is no template leaves no trace unless it is called."""
    specifiers = set(function["specifiers"].split())
    if "((global))" in statement.head:
        return False
    if statement.has_block:
        return bool(specifiers & _EMITTED_ON_DEMAND)
    # In a header, `static Type name(value);` can be a variable, whose constructor runs.
    may_be_variable = specifiers & {"static", "inline", "const", "thread_local"}
    return not may_be_variable or bool(specifiers & {"extern", "void", "*", "&"})


def _class(statement: Statement, found: re.Match[str]) -> Declaration | None:
    code, name = statement.code, found["name"]
    rest = statement.whole_outline.removeprefix(statement.outline)
    declarators = WORD.findall(rest)
    if "(" in rest or (rest and not found["typedef"]) or _STATIC_MEMBER.search(code):
        return None  # it may define a variable too
    owners = tuple(WORD.findall(found["owners"] or ""))
    names = [] if owners else [*filter(None, [name]), *declarators]
    if found["key"] == "enum":
        names += WORD.findall(code, statement.body)
    serves = _specialized_for(statement.head, name) if found["arguments"] else ()
    is_class = not declarators and "enum" not in found["key"]
    return Declaration(statement, tuple(names), owners, serves, is_class=is_class)


def _specialized_for(head: str, name: str) -> tuple[str, ...]:
    start = next((word.end() for word in WORD.finditer(head) if word[0] == name), 0)
    if not (arguments := ANGLES.match(head[start:].lstrip())):
        return ()
    parameters = set(WORD.findall(head, 0, start))
    types = filter(None, map(_PLAIN_TYPE.fullmatch, outline_of(arguments[0][1:-1]).split(" , ")))
    return tuple(each[1] for each in types if each[1] not in parameters)


def _function(statement: Statement, found: re.Match[str]) -> Declaration:
    owners, name = tuple(WORD.findall(found["owners"])), found["name"]
    if name == "operator" or name.startswith("~") or name in owners[-1:]:
        names: tuple[str, ...] = ()
    else:
        names = (as_member(name) if owners else name,)
    serves = _deduced_from(statement.head) if name == "operator" and not owners else ()
    return Declaration(statement, names, owners, serves, has_host_body=_has_host_body(statement))


def _deduced_from(head: str) -> tuple[str, ...]:
    """Return the class templates that an operator takes. Deduction allows no conversion to one."""
    before, _, after = head.partition("operator")
    parameters = set(re.findall(r"(?:class|typename)\s+(\w+)\s*[,>]", before))
    taken = _DEDUCED.findall(f"{after.partition(')')[0]})")
    return tuple(name for name, inside in taken if parameters.intersection(WORD.findall(inside)))


def _has_host_body(statement: Statement) -> bool:
    return (
        statement.code[statement.last_block] == "{"
        and _BODY_IS_PART_OF_THE_TYPE.isdisjoint(statement.outline.split())
        and not FOR_THE_GPU.search(statement.code)
        and "<<<" not in statement.code
    )


def _methods(whole: Statement, is_in_template: bool) -> Iterator[tuple[int, Declaration]]:
    own = _CLASS.fullmatch(whole.outline)
    if not own or not whole.has_block or "enum" in own["key"]:
        return
    is_in_template |= "template" in whole.outline.split()
    for start, member in whole.inside():
        words = member.outline.split()
        if not (found := _FUNCTION.fullmatch(member.outline)) or "typedef" in words:
            yield from ((start + at, method) for at, method in _methods(member, is_in_template))
            continue
        # A virtual function stays, and so names the functions that override it.
        is_named = found["specifiers"] and _CALLED_WITHOUT_NAME.isdisjoint(words)
        names = (as_member(found["name"]),) if is_named and found["name"] != own["name"] else ()
        has_host_body = not is_in_template and _has_host_body(member)
        yield start, Declaration(member, names, has_host_body=has_host_body)
