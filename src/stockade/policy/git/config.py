"""A reader for git's config format (git-config(1), "Syntax") that accepts no more than git does."""

from __future__ import annotations

Entry = tuple[str, str | None]  # A key as `git config --list` prints it; None for a key with no "=".

_SPACE = " \t\r\n"
_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
_KEY = _LETTERS | frozenset("0123456789-")
_ESCAPES = {"t": "\t", "b": "\b", "n": "\n", "\\": "\\", '"': '"', "\n": ""}


def parse(data: bytes) -> list[Entry]:
    """Every entry, in order. Raises ValueError where git would refuse the file."""
    if b"\0" in data:
        raise ValueError("it holds a NUL byte")
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n") + "\n\n"
    entries: list[Entry] = []
    section = ""
    at = 0
    while at < len(text):
        char = text[at]
        if char in _SPACE:
            at += 1
        elif char in "#;":
            at = text.index("\n", at)
        elif char == "[":
            section, at = _section(text, at + 1)
        elif char in _LETTERS:
            name, value, at = _entry(text, at)
            entries.append((section + name, value))
        else:
            raise _malformed(text, at)
    return entries


def _malformed(text: str, at: int) -> ValueError:
    line = text.count("\n", 0, at) + 1
    return ValueError(f"line {line} is malformed")


def _section(text: str, at: int) -> tuple[str, int]:
    start = at
    while text[at] in _KEY or text[at] == ".":
        at += 1
    name = text[start:at].lower()
    if text[at] == "]" and name:
        return name + ".", at + 1
    opening = at
    while text[at] in " \t\r":
        at += 1
    if at == opening or text[at] != '"':
        raise _malformed(text, at)
    subsection = []
    at += 1
    while text[at] != '"':
        if text[at] == "\\":
            at += 1
        if text[at] == "\n":
            raise _malformed(text, at)
        subsection.append(text[at])
        at += 1
    if text[at + 1] != "]":
        raise _malformed(text, at)
    return f"{name}.{''.join(subsection)}.", at + 2


def _entry(text: str, at: int) -> tuple[str, str | None, int]:
    start = at
    while text[at] in _KEY:
        at += 1
    name = text[start:at].lower()
    while text[at] in " \t":
        at += 1
    if text[at] == "\n":
        return name, None, at
    if text[at] != "=":
        raise _malformed(text, at)
    return name, *_value(text, at + 1)


def _value(text: str, at: int) -> tuple[str, int]:
    value: list[str] = []
    quoted = False
    spaces = 0
    while (char := text[at]) != "\n":
        at += 1
        if not quoted and char in _SPACE:
            spaces += bool(value)
        elif not quoted and char in "#;":
            at = text.index("\n", at)
        else:
            value.extend(" " * spaces)
            spaces = 0
            if char == '"':
                quoted = not quoted
            elif char != "\\":
                value.append(char)
            elif text[at] in _ESCAPES:
                value.extend(_ESCAPES[text[at]])
                at += 1
            else:
                raise _malformed(text, at)
    if quoted:
        raise _malformed(text, at)
    return "".join(value), at
