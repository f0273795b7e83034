"""Telling whether two compiles have the same device code.

cicc's front end writes the device code as C, with overloads resolved, templates instantiated and
constants folded. The fingerprint is that text, without what no kernel reaches and with generated
names numbered anew. So it changes exactly when a header changes something that a kernel uses.
"""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..pruning.declarations import WORD
from ..pruning.source import Source, UnreadableError
from ..pruning.statements import PARENTHESES, Statement, outline_of, statements

_LAYOUT = re.compile(r"\n#(?: \d|if !defined\(__CUDABE__\)|endif|include|pragma pack).*")
_PACKING = re.compile(r"\n#pragma pack.*")
_LITERAL_OR_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*+"|\'(?:[^\'\\\n]|\\.)++\'|\w+')
_PREFIX = re.compile(r"(?:___device__|__launch_bounds__) \(\) ")
_NAMED = re.compile(r"(?:[\w*]+ )+?(\w+)(?: \(\)| \[[^=]*\])?(?: =.*)?")
_POINTER = re.compile(r"\((?:\s*(?:\*|const\b|volatile\b|__restrict__))++\s*(\w+)")
_TYPE = re.compile(r"(?:struct|union|enum) (\w+)")
_SYNONYM = re.compile(r"typedef ((?:(?!const|volatile)\w+ )+)(\w+) ?;")
_IS_EMITTED = re.compile(r"\b__(?:global|device|constant|managed)__\b")
_EMITTED_IF_USED = re.compile(r"__T\d+|_ZT[A-Z]\w*")  # literals, and tables of virtual functions
# The C omits the host functions with which libstdc++'s constexpr code reports errors.
_NEEDS_A_DECLARATION = re.compile(r"_Z(?!St\d+__(?:throw_|glibcxx_assert_fail))")
_NUMBERED = re.compile(r"__T\d+|__cuda_local_var_\w+|__[CE]\d+")
_PTX_SYMBOL = re.compile(r"(?m)^(?:\.\w+ )*\.(?:entry|global|const) (?:\.\S+ |\d+ )*+([\w$]+)")
_PTX_NUMBERED = re.compile(r"__unnamed_\d+\b|\$str(?:\$\d+)?(?![\w$])")
# The C leaves out a kernel's other settings, such as the size of its clusters.
_SHOWN_ARGUMENTS = {"launch_bounds": 2, "visibility": 1, "aligned": 1, "deprecated": 1}
_ATTRIBUTE = re.compile(rf"__attribute__\s*\(\(\s*(\w+)\s*({PARENTHESES.pattern})")


class DeviceCode(NamedTuple):
    fingerprint: str
    names: set[str]

    def accounts_for(self, ptx: str) -> bool:
        """Return whether the fingerprint covers each kernel and variable that the PTX has."""
        symbols = (name for name in _PTX_SYMBOL.findall(ptx) if not _PTX_NUMBERED.match(name))
        return all(name in self.names or name.startswith("__cudart_") for name in symbols)


class _Part(NamedTuple):
    text: str
    names: list[str]
    is_type: bool
    is_root: bool


def has_hidden_attributes(source: str) -> bool:
    """Return whether a kernel in this C++ has a setting that the fingerprint would miss."""
    for kernel in re.finditer(r"\(\(global\)\)[^{;]*", source):
        start = max(source.rfind(mark, 0, kernel.start()) for mark in ";}")
        for attribute in _ATTRIBUTE.finditer(source, start, kernel.end()):
            arguments = outline_of(attribute[2][1:-1]).count(",") + 1
            if arguments > _SHOWN_ARGUMENTS.get(attribute[1].strip("_"), 0):
                return True
    return False


def with_names_in_order(ptx: str) -> str:
    """Number the PTX's literals anew, because cicc also counts those that no kernel uses."""
    numbers: dict[str, int] = {}
    return _PTX_NUMBERED.sub(lambda m: f"$str${numbers.setdefault(m[0], len(numbers))}", ptx)


def device_code(lowered: str) -> DeviceCode:
    parts = list(_parts(lowered))
    declaring = defaultdict(list)
    for index, part in enumerate(parts):
        for name in part.names:
            declaring[name].append(index)
    kept, used = set[int](), set[str]()
    pending = [index for index, part in enumerate(parts) if part.is_root]
    while pending:
        if (index := pending.pop()) not in kept:
            kept.add(index)
            new = set(WORD.findall(parts[index].text)) - used
            used |= new
            pending += [each for name in new for each in declaring.get(name, ())]
    # Had a declaration been misread, it would be missing here, and a change to it be missed.
    if any(map(_NEEDS_A_DECLARATION.match, used - declaring.keys())):
        raise UnreadableError
    text = _canonical([parts[index] for index in sorted(kept)])
    return DeviceCode(hashlib.sha256(text.encode()).hexdigest(), used)


def _parts(lowered: str) -> Iterator[_Part]:
    source, packing = Source(f'# 1 ""\n{lowered}'), ""
    for start, statement in statements(source.code, 0, len(source.code)):
        text = source.text[start : start + len(statement.code)]
        packing = "".join(_PACKING.findall(text)[-1:]) or packing
        text = _LAYOUT.sub("", text).strip()
        outline = _PREFIX.sub("", statement.outline)
        if found := _TYPE.fullmatch(outline):
            definition = text + packing.removesuffix("\n#pragma pack()")
            yield _type(statement, definition if statement.has_block else "", found[1])
        elif not outline:
            continue  # an alignment for the host's assembler
        elif found := _NAMED.fullmatch(outline) or _POINTER.search(statement.head):
            name, is_emitted = found[1], _IS_EMITTED.search(outline)
            is_root = bool(is_emitted) and not _EMITTED_IF_USED.fullmatch(name)
            yield _Part(text, [name], outline.startswith("typedef "), is_root)
        else:
            raise UnreadableError


def _type(statement: Statement, text: str, name: str) -> _Part:
    is_enum = statement.outline.startswith("enum")
    enumerators = re.findall(r"[{,]\s*(\w+)", statement.code) if is_enum else []
    return _Part(text, [name, *enumerators], is_type=True, is_root=False)


def _canonical(parts: list[_Part]) -> str:
    """Return the functions and variables in their order, then the types in that of their use."""
    texts = [part.text for part in parts if not part.is_type]
    synonyms, definitions = {}, defaultdict(list)
    for part in parts:
        synonym = part.is_type and _SYNONYM.fullmatch(" ".join(part.text.split()))
        if synonym and synonym[2] not in synonym[1].split():
            synonyms[synonym[2]] = synonym[1].strip()
        elif part.is_type:
            for name in part.names:
                definitions[name].append(part.text)
    spellings: dict[str, str] = {}
    listed = {""}

    def respell(match: re.Match[str]) -> str:
        if (word := match[0]) not in spellings:
            if word in synonyms:
                spellings[word] = _LITERAL_OR_WORD.sub(respell, synonyms[word])
            elif word in definitions or _NUMBERED.fullmatch(word):
                spellings[word] = f"@{next(numbers)}"
                texts.extend(text for text in definitions[word] if text not in listed)
                listed.update(definitions[word])
            else:
                spellings[word] = word
        return spellings[word]

    numbers = itertools.count()
    # The list grows while it is read.
    return "\n".join(_LITERAL_OR_WORD.sub(respell, text) for text in texts)
