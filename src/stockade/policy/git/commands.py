"""Git commands that a refusal can interrupt, and how a person finishes them outside the sandbox."""

from __future__ import annotations

from stockade.policy.text import quoted

# Refused a file, these give up with other files already changed. `checkout` and `switch` carry on.
_GIVING_UP = ("merge", "rebase", "cherry-pick", "revert", "reset")
# The command line is the sandboxed command's, so no other option may reach what a person will run.
_KEPT_OPTIONS = ("--onto", "--hard", "--ff-only", "--no-ff", "--squash", "--no-edit")
_WITH_VALUE = ("-c", "-C", "-m", "-s", "-X", "-x", "-F", "--exec", "--strategy", "--message")


def describe(argv: list[str]) -> str:
    """The word git, followed by what it takes to repeat a command that gives up."""
    words = [
        word
        for before, word in zip(argv, argv[1:], strict=False)  # noqa: RUF007
        if before not in _WITH_VALUE and (word in _KEPT_OPTIONS or not word.startswith("-"))
    ]
    return " ".join(["git", *map(quoted, words)]) if words and words[0] in _GIVING_UP else "git"


def finishing_command(description: str, paths: list[str]) -> str:
    """One shell line. Whatever it displaces goes to the stash, so nothing is lost."""
    if description == "git":
        return "git --literal-pathspecs stash push --all -- " + " ".join(map(quoted, paths))
    if description.startswith("git reset"):
        return description
    return f"git add -A && git stash && {description} && git stash pop"
