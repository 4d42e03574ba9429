"""Tells a refreshed git index from a changed one (gitformat-index(5))."""

from __future__ import annotations

_STAT_BYTES, _MODE_AT = 40, 24
_EXTENDED = 0x40


def stage_the_same(one: bytes, other: bytes) -> bool:
    """Whether two indexes differ at most in what they cache."""
    for hash_size in (20, 32):
        if (entries := _entries(one, hash_size)) is not None:
            return entries == _entries(other, hash_size)
    return False


def _entries(index: bytes, hash_size: int) -> list[bytes] | None:
    """Each entry's mode, object, flags and name. None unless the whole index reads so."""
    version, count = (int.from_bytes(index[at : at + 4], "big") for at in (4, 8))
    if index[:4] != b"DIRC" or version not in (2, 3, 4):
        return None
    entries, at = [], 12
    try:
        for _ in range(count):
            flags = at + _STAT_BYTES + hash_size
            name = flags + (4 if index[flags] & _EXTENDED else 2)
            if version == 4:  # A number comes first: how much of the last name to drop.
                while index[name] & 0x80:
                    name += 1
                name += 1
            end = index.index(0, name)
            entries.append(index[at + _MODE_AT : at + _MODE_AT + 4] + index[at + _STAT_BYTES : end])
            at = end + 1 if version == 4 else at + ((end - at + 8) & ~7)
    except (IndexError, ValueError):
        return None
    while at < len(index) - hash_size:
        end = at + 8 + int.from_bytes(index[at + 4 : at + 8], "big")
        if not index[at : at + 1].isupper():  # An extension that changes the meaning, as a split index does.
            entries.append(index[at:end])
        at = end
    return entries if at == len(index) - hash_size else None
