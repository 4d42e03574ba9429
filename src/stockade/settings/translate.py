"""The many spellings of a sandbox rule, each into one of the few keys that the policy is built from."""

from __future__ import annotations

import os

from stockade.policy.hosts import HostRule
from stockade.policy.paths import PathPattern, join, within
from stockade.policy.verdict import Origin
from stockade.settings.entries import (
    ADD_DIRECTORY,
    ALLOW_DEVICE,
    ALLOW_ENV,
    ALLOW_HOST,
    ALLOW_READ,
    ALLOW_SOCKET,
    ALLOW_WRITE,
    DENY_ENV,
    DENY_HOST,
    DENY_READ,
    DENY_WRITE,
    Entry,
    error,
)
from stockade.settings.patterns import is_relative, relative_glob, rule_path, sandbox_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stockade.settings.entries import Settings, Source

_OPTIONS = {
    "--add-dir": ADD_DIRECTORY,
    "--allow-write": ALLOW_WRITE,
    "--deny-write": DENY_WRITE,
    "--allow-read": ALLOW_READ,
    "--deny-read": DENY_READ,
    "--allow-domain": ALLOW_HOST,
    "--allow-env": ALLOW_ENV,
    "--allow-device": ALLOW_DEVICE,
}
_SYNONYMS = {
    **_OPTIONS,
    "permissions.additionalDirectories": ADD_DIRECTORY,
    "sandbox.allowEnv": ALLOW_ENV,
    "sandbox.allowDevices": ALLOW_DEVICE,
    "sandbox.filesystem.allow": ALLOW_WRITE,
    "sandbox.filesystem.allowWrite": ALLOW_WRITE,
    "sandbox.filesystem.denyWrite": DENY_WRITE,
    "sandbox.filesystem.allowRead": ALLOW_READ,
    "sandbox.filesystem.denyRead": DENY_READ,
    "sandbox.filesystem.deny": DENY_READ,
    "sandbox.filesystem.ask": DENY_READ,
    "sandbox.network.allowedDomains": ALLOW_HOST,
    "sandbox.network.deniedDomains": DENY_HOST,
    "sandbox.network.allowUnixSockets": ALLOW_SOCKET,
    "sandbox.credentials.files": DENY_READ,
    "sandbox.credentials.envVars": DENY_ENV,
}
_HOME_FOLDERS = ("/Users", "/home", "/root", "/Volumes", "/mnt", "/media", "/run/media", "/srv")
_MAX_EXCEPTIONS = 200_000


def option_entries(source: Source) -> list[Entry]:
    entries = []
    for name, values in source.document.items():
        if name not in _OPTIONS or isinstance(values, str):
            raise error(name, f"options map one of {', '.join(_OPTIONS)} to a list of values")
        origin = Origin(source.scope, source.name, name)
        for text in map(os.fsdecode, values):
            entries.append(Entry(name, text, text, origin, source, not name.startswith("--deny")))
    return entries


def translate(settings: Settings, entries: list[Entry]) -> list[Entry]:
    """One source's entries. Permission rules stay beside their meaning, for permission checks."""
    translated: list[Entry] = []
    for entry in entries:
        if entry.key in _SYNONYMS:
            translated += _synonym(settings, entry, _SYNONYMS[entry.key])
        elif entry.key in _SPECIAL:
            translated += _SPECIAL[entry.key](settings, entry)
        else:
            translated.append(entry)
    attach_exceptions(settings, translated, "permissions.deny")
    return translated


def _synonym(settings: Settings, entry: Entry, key: str) -> list[Entry]:
    fields = entry.value if isinstance(entry.value, dict) else {"path": entry.value}
    if fields.get("mode") == "mask":
        settings.remark(entry, "is withheld, because Stockade cannot mask it")
    if key in (ALLOW_HOST, DENY_HOST):
        return [_host(entry, key, entry.text)]
    if key in (ALLOW_ENV, DENY_ENV):
        if not (entry.text.isascii() and entry.text.isidentifier()):
            raise entry.error(f'"{entry.text}" is not a variable\'s name; use letters, digits and _ only')
        return [entry.meaning(key, entry.text)]
    if fields.get("access") == "write":
        key = DENY_WRITE
    literal = key == ADD_DIRECTORY or bool(fields.get("literal"))
    paths = fields["path"] if isinstance(fields["path"], list) else [fields["path"]]
    meanings = []
    for path in paths:
        for meaning in sandbox_path(settings, entry, key, path, literal=literal):
            meaning.text = path
            meanings.append(meaning)
            base = meaning.value.pattern.base
            if key == ALLOW_DEVICE and (not within(base, "/dev") or str(meaning.value.pattern) == "/dev"):
                raise entry.error(f"{path} is not a device; name one under /dev, such as /dev/nvidia0")
    return meanings


def _host(entry: Entry, key: str, text: str, reason: str = "") -> Entry:
    if key == DENY_HOST and not reason:
        reason = (entry.source.section("network").get("deniedDomainReasons") or {}).get(text, "")
    try:
        return entry.meaning(key, HostRule(text, entry.origin, reason))
    except ValueError as failure:
        raise entry.error(str(failure)) from None


def _local_port(settings: Settings, entry: Entry) -> list[Entry]:
    return [_host(entry, ALLOW_HOST, f"localhost:{entry.value}")]


def _request_rule(settings: Settings, entry: Entry) -> list[Entry]:
    """Requests are not inspected, so a rule about some of a host's requests closes the host."""
    fields = entry.value if isinstance(entry.value, dict) else {"domain": entry.value}
    named = fields["domain" if "domain" in fields else "path"]
    entries = []
    for text in named if isinstance(named, list) else [named]:
        host, _, path = text.partition("/") if "://" not in text else (text, "", "")
        whole = not path and fields.keys() <= {"domain", "reason"}
        if whole and entry.key == "sandbox.network.allow":
            entries.append(_host(entry, ALLOW_HOST, host))
            continue
        if not (whole and entry.key == "sandbox.network.deny"):
            settings.remark(entry, f"closes all of {host}, because Stockade cannot judge single requests")
        entry.widens = False
        entries.append(_host(entry, DENY_HOST, host, fields.get("reason", "")))
    return entries


def _git_config(settings: Settings, entry: Entry) -> list[Entry]:
    path = join(settings.places.cwd, ".git/config")
    return sandbox_path(settings, entry, ALLOW_WRITE, path, literal=True) if entry.value else []


def _block_reads(settings: Settings, entry: Entry) -> list[Entry]:
    entries = [entry]
    for folder in (settings.places.home, *_HOME_FOLDERS) if entry.value else ():
        entries += sandbox_path(settings, entry, DENY_READ, folder, literal=True)
    return entries


def _tool_and_specifier(entry: Entry) -> tuple[str, str]:
    tool, _, rest = entry.text.strip().partition("(")
    return tool, rest[:-1].strip()


def path_specifier(entry: Entry) -> str:
    """A restricting `Read(file_path:p)` can only have meant `Read(p)`."""
    specifier = _tool_and_specifier(entry)[1]
    field, _, path = specifier.partition(":")
    named = field in ("file_path", "notebook_path", "path") and entry.origin.key != "permissions.allow"
    return path.strip() if named and path.strip() else specifier


def _permission_rule(settings: Settings, entry: Entry) -> list[Entry]:
    tool, specifier = _tool_and_specifier(entry)
    allows = entry.key == "permissions.allow"
    misspelt = tool not in _TOOLS and tool.lower() in map(str.lower, _TOOLS)
    spaced = tool.split() != [tool] and not tool.startswith("mcp__")  # A server's name may hold spaces.
    if misspelt or spaced or ("(" in entry.text) != entry.text.rstrip().endswith(")"):
        if not allows:
            raise entry.error(f'"{entry.text}" is not a rule; write Tool or Tool(pattern), as in Read(.env)')
        settings.remark(entry, "is not a rule and allows nothing")
        return []
    if not specifier or entry.key == "permissions.ask" or specifier.startswith("!"):
        return [entry]
    if tool in _FILE_TOOLS:
        specifier = path_specifier(entry)
    if tool == "Edit":
        return [entry, *rule_path(settings, entry, ALLOW_WRITE if allows else DENY_WRITE, specifier)]
    if tool == "Read" and not allows:
        return [entry, *rule_path(settings, entry, DENY_READ, specifier)]
    if tool == "WebFetch":
        return [entry, *_fetch_rule(settings, entry, specifier, allows=allows)]
    if tool in _USUAL_TOOL and not allows:
        settings.remark(
            entry, f"binds only that tool, and not commands; write {_USUAL_TOOL[tool]}({specifier})"
        )
    return [entry]


def _fetch_rule(settings: Settings, entry: Entry, specifier: str, *, allows: bool) -> list[Entry]:
    kind, _, host = specifier.partition(":")
    try:
        if kind == "domain":
            rule = HostRule(host.strip().removesuffix("."), entry.origin)
            return [entry.meaning(ALLOW_HOST if allows else DENY_HOST, rule)]
    except ValueError:
        pass
    if not allows:
        settings.remark(entry, "does not bind commands; only domain:HOST, domain:*.HOST and domain:* do")
    return []


def attach_exceptions(settings: Settings, entries: list[Entry], key: str) -> None:
    """`Read(!p)` carves out of the same tool's earlier relative rules in the list `key`.

    It is never resolved, or a symlink by that name could choose what is carved out.
    """
    later: dict[str, tuple[PathPattern, ...]] = {}
    work = 0
    for entry in reversed(entries):
        if entry.origin.key != key:
            continue
        tool, specifier = _tool_and_specifier(entry)[0], path_specifier(entry)
        if tool in _FILE_TOOLS and specifier.startswith("!") and is_relative(specifier[1:]):
            pattern = PathPattern(settings.places.cwd, relative_glob(specifier[1:], denies=True))
            later[tool] = (pattern, *later.get(tool, ()))
        elif entry.key in (DENY_READ, DENY_WRITE) and is_relative(specifier):
            entry.value.exceptions = later.get(tool, ())
        else:
            continue
        work += len(later.get(tool, ()))
        if work > _MAX_EXCEPTIONS:
            raise entry.error("too many ! rules follow too many denies; use sandbox.filesystem.allowRead")


_TOOLS = ("Read", "Edit", "WebFetch", "Bash")
_USUAL_TOOL = {"Write": "Edit", "MultiEdit": "Edit", "NotebookEdit": "Edit", "Glob": "Read", "Grep": "Read"}
_FILE_TOOLS = ("Read", "Edit", *_USUAL_TOOL)
_REQUEST_KEYS = (
    "allow",
    "ask",
    "deny",
    "allowRead",
    "allowWrite",
    "askRead",
    "askWrite",
    "denyRead",
    "denyWrite",
)
_SPECIAL: dict[str, Callable[[Settings, Entry], list[Entry]]] = {
    "permissions.allow": _permission_rule,
    "permissions.ask": _permission_rule,
    "permissions.deny": _permission_rule,
    "permissions.blockReadsOutsideWorkingDirectories": _block_reads,
    "sandbox.filesystem.allowGitConfig": _git_config,
    "sandbox.network.allowLocalPorts": _local_port,
    **{"sandbox.network." + name: _request_rule for name in _REQUEST_KEYS},
}
