"""A preprocessed file: its code, where each part came from, and how to leave parts out."""

import re
from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""(?sx) \n\#[^\n]* | "(?<=R")([^\s()\\]{0,16})\(.*?\)\1" | "(?:[^"\\\n]++|\\.)*+"
    | '(?<![0-9a-fA-F]')(?:[^'\\\n]++|\\.)++' | '(?<=u8')(?:[^'\\\n]|\\.)'
    """
)
_MARKER = re.compile(r'\n# (\d+) "(.*)"( 1| 2)?([ 34]*)')
_LASTING_PRAGMA = re.compile(
    r"\n#pragma +(?:GCC +(?:diagnostic|visibility|p\w+_options|target|optimize|system_header)"
    r"|pack|(?:nv_)?diag|push|pop|STDC|clang +diagnostic|warning|message|(?:end)?region)"
)
# These belong to the next function or loop, and are left out with it.
_LOCAL_PRAGMA = re.compile(
    r"\n#pragma +(?:nv_exec_check_disable|hd_warning_disable|(?:GCC +|no)?unroll|GCC ivdep|omp)"
)

_LAYOUT = re.compile(r"\n#(?: \d|pragma GCC diagnostic).*")
_EMPTY_SCOPE = re.compile(r'(?:extern "C\+*"|namespace [^{};=]*) ?\{ ?\} ?')


class UnreadableError(Exception):
    """The text has something that is not understood, so that none of it may be left out."""


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str = ""


def without_layout(text: str) -> str:
    """Return pruned text without its line markers, spacing and emptied namespaces."""
    text = " ".join(_LAYOUT.sub("", text).split())
    while (shorter := _EMPTY_SCOPE.sub("", text)) != text:
        text = shorter
    return text


class Source:
    def __init__(self, text: str) -> None:
        self.text = f"\n{text}"
        self._directives: list[re.Match[str]] = []
        # The same text, with spaces in place of its directives and literals.
        self.code = _NOT_CODE.sub(self._blank, self.text)
        self._directive_starts = [each.start() for each in self._directives]
        found = (_MARKER.match(self.text, *each.span()) for each in self._directives)
        self._markers = list(filter(None, found))
        self._marker_starts = [marker.start() for marker in self._markers]
        if self._marker_starts[:1] != [0]:
            raise UnreadableError

    def _blank(self, match: re.Match[str]) -> str:
        if match[0][0] == "\n":
            self._directives.append(match)
        return " " * len(match[0])

    def file_at(self, position: int) -> str:
        return self._markers[bisect(self._marker_starts, position) - 1][2]

    def edited(self, edits: Iterable[Edit]) -> str:
        """Return the text with these edits, in order. What remains keeps its file and line."""
        parts, position = [self._markers[0][0].lstrip()], 0  # it names the source file
        for start, end, replacement in edits:
            if position < start:
                parts += self._kept(position, start)
            parts.append(replacement)
            parts += self._lasting_pragmas(start, end)
            position = end
        parts += self._kept(position, len(self.text))
        return "".join(parts) + "\n"

    def _directives_in(self, start: int, end: int) -> list[re.Match[str]]:
        starts = self._directive_starts
        return self._directives[bisect_left(starts, start) : bisect_left(starts, end)]

    def _kept(self, start: int, end: int) -> Iterator[str]:
        for directive in self._directives_in(start, end):
            if directive[0][2:3] == " ":
                yield self._located(start, directive.start())
                start = directive.end()
        yield self._located(start, end)

    def _lasting_pragmas(self, start: int, end: int) -> Iterator[str]:
        for directive in self._directives_in(start, end):
            if _LASTING_PRAGMA.match(directive[0]):
                yield self._located(*directive.span())
            elif directive[0][2:3] != " " and not _LOCAL_PRAGMA.match(directive[0]):
                raise UnreadableError

    def _located(self, start: int, end: int) -> str:
        """Return a part with a line marker. It enters no file, as it would never leave it."""
        text = self.text[start:end]
        if not text.strip():
            return ""
        marker = self._markers[bisect(self._marker_starts, start - 1) - 1]
        if text[0] == "\n":
            text, start = text[1:], start + 1
        line = int(marker[1]) + self.text.count("\n", marker.end(), start) - 1
        return f'\n# {line} "{marker[2]}"{marker[4]}\n{text}'
