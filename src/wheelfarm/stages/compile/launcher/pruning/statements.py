"""Splitting C++ into the statements of a namespace or class, without looking into functions."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .source import UnreadableError

MAX_NESTING = 48


def _nested(opening: str, closing: str, depth: int = MAX_NESTING) -> str:
    """Return a pattern for a pair of brackets and all that they hold."""
    inner = f"|{_nested(opening, closing, depth - 1)}" if depth else ""
    return rf"[{opening}](?:[^{opening}{closing}]++{inner})*+[{closing}]"


ANGLES = re.compile(_nested("<", ">", 16))
PARENTHESES = re.compile(_nested("(", ")"))
_BLOCK = re.compile(_nested("{", "}"))
_HEAD = re.compile(
    rf"(?:\s*+(?:public|private|protected)\s*:)*+(\s*+)((?:[^{{}}();]++|{PARENTHESES.pattern})*+)"
)
_SCOPE = re.compile(r"(?:inline )?namespace [^=]+|extern")
_REQUIRES_EXPRESSION = re.compile(r"(?:requires|& &|\| \|) requires(?: \(\))?\Z")
_CONTINUES = re.compile(r"\s*+(?:[{,.()]|catch\b)")
_OPERATOR = re.compile(r"operator\b(?<!\woperator) ?(?:\(\)(?= ?\()|[^(]*)")
_ATTRIBUTE = re.compile(
    r"(?:__attribute(?:__)?|\balignas|\b(?:__)?asm(?:__)?|\bnoexcept|\bthrow|\bexplicit) ?\(\)"
    r"|\[\[[^\]]*\]\]|__extension__| [<>]= "
)
_TYPE_OF = re.compile(r"(?:decltype|typeof_*) ?\(\)")
_TOKEN = re.compile(r"\w+|::|\(\)|\S")


class Statement(NamedTuple):
    """A part of `Source.code`. It starts with the space before it, where its pragmas stand."""

    code: str
    body: int  # where its first `{` or its `;` stands
    last_block: int  # where its last `{` stands, if it defines a function
    outline: str  # of what comes before `body`

    @property
    def head(self) -> str:
        return self.code[: self.body]

    @property
    def has_block(self) -> bool:
        return self.code[self.body] == "{"

    @property
    def is_scope(self) -> bool:
        """Return whether it is a named namespace or an `extern "C"` block."""
        return self.has_block and bool(_SCOPE.fullmatch(self.outline))

    @property
    def whole_outline(self) -> str:
        """Return the outline of all but its blocks and its `;`."""
        return outline_of(_BLOCK.sub(" ", self.code).removesuffix(";"))

    def inside(self) -> Iterator[tuple[int, "Statement"]]:
        """Yield the statements of its first block."""
        end = _matched(_BLOCK, self.code, self.body, len(self.code)).end()
        return statements(self.code, self.body + 1, end - 1)


@cache
def outline_of(head: str) -> str:
    """Return a declaration's tokens, with no attributes, `@` for <...> and nothing in (...)."""
    head = " ".join(PARENTHESES.sub("()", head).split())
    head = _ATTRIBUTE.sub(" ", _OPERATOR.sub("operator", head))
    head = _TYPE_OF.sub("auto", head).replace("->", ":")
    return " ".join(_TOKEN.findall(ANGLES.sub("@", head)))


def statements(code: str, position: int, end: int) -> Iterator[tuple[int, Statement]]:
    """Yield the statements between two positions, each with its own position."""
    while (head := _matched(_HEAD, code, position, end)).end() < end:
        start, body, outline = head.start(1), head.end(), outline_of(head[2])
        while code[body : body + 1] == "{" and _REQUIRES_EXPRESSION.search(outline):
            body = _matched(_HEAD, code, _matched(_BLOCK, code, body, end).end(), end).end()
            outline = outline_of(_BLOCK.sub(" true ", code[start:body]))
        last, position = _end_of(code, body, end, outline)
        yield start, Statement(code[start:position], body - start, last - start, outline)
    if head[2]:
        raise UnreadableError


def _end_of(code: str, position: int, end: int, outline: str) -> tuple[int, int]:
    """Return where the statement's last block or its `;` starts, and where it ends."""
    while code[position : position + 1] != ";":
        after = _matched(_BLOCK, code, position, end).end()
        if outline == "namespace" or _SCOPE.fullmatch(outline):
            return position, after
        # A constructor's braces may also be those of an initializer.
        if "(" in outline and "=" not in outline and not _CONTINUES.match(code, after, end):
            return position, after
        if (position := _matched(_HEAD, code, after, end).end()) == end:
            return after - 1, after  # a function with braces in its template arguments
    return position, position + 1


def _matched(pattern: re.Pattern[str], code: str, start: int, end: int) -> re.Match[str]:
    if not (match := pattern.match(code, start, end)):
        raise UnreadableError
    return match
