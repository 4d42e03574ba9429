"""Allow rules that amount to allowing any program. Auto mode suspends them, and the lint names them."""

from __future__ import annotations

from stockade.permissions.rules import SHELLS, split_rule
from stockade.permissions.wildcards import command_patterns

_INTERPRETERS = (
    "sh", "bash", "zsh", "dash", "ksh", "fish", "python", "pypy", "node", "deno", "bun", "tsx", "ruby",
    "perl", "php", "lua", "awk", "osascript", "pwsh", "eval", "exec", "source", "env", "xargs", "sudo",
    "ssh", "npx", "bunx", "uvx",
)  # fmt: skip
_RUN_COMMANDS = (
    "npm run", "npm exec", "pnpm run", "pnpm exec", "pnpm dlx", "yarn run", "yarn exec", "yarn dlx",
    "bun run", "uv run", "poetry run", "pipx run", "bundle exec", "cargo run", "go run",
)  # fmt: skip


def runs_any_code(text: str) -> bool:
    """Whether a shell rule covers an interpreter with a wildcard, or a package manager's run command."""
    tool, specifier = split_rule(text)
    if tool not in SHELLS:
        return False
    pieces = command_patterns(specifier or "*")[0]
    start = pieces[0]
    if any((start + " ").startswith(command + " ") for command in _RUN_COMMANDS):
        return True
    if len(pieces) == 1:
        return False
    program, *args = start.split() or [""]
    # A named script or module narrows it. An option such as -c does not.
    is_open = all(word.startswith("-") or word == "run" for word in args)
    return (is_open and program.rpartition("/")[2].rstrip("0123456789.") in _INTERPRETERS) or any(
        each.startswith(start) for each in _INTERPRETERS + _RUN_COMMANDS
    )
