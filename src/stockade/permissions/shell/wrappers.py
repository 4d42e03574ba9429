"""Commands that run other commands."""

from __future__ import annotations

from stockade.permissions.shell import variables
from stockade.permissions.shell.options import among, split
from stockade.permissions.shell.script import (
    FROM_INPUT,
    GLOB,
    HOLE,
    INPUT,
    SPLITS,
    UNKNOWN,
    Command,
    Expanded,
    kinds,
    program_name,
    tail,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stockade.permissions.shell.script import Script

    Inner = list[Command | str]  # Commands, and text for a shell.


class _Wrapper:
    """Options are given as lists with spaces between.

    `valued` take a value, and `scripts` one that is run. `operands` come before the command. Allow rules
    look through the wrapper if it has only `clear` options. With `shell`, the command's words are joined
    and given to a shell. With `login`, a shell reads standard input if there is no command.
    """

    def __init__(
        self,
        valued: str = "",
        *,
        scripts: str = "",
        operands: int = 0,
        clear: str | None = None,
        shell: bool = False,
        login: bool = False,
    ) -> None:
        self.scripts = scripts.split()
        self.valued = valued.split() + self.scripts
        self.operands = operands
        self.clear = None if clear is None else clear.split()
        self.shell = shell
        self.login = login


_PLAIN = _Wrapper()
_TIMEOUT = "-s -k --signal --kill-after"
_STDBUF = "-i -o -e --input --output --error"
_SU = "-s -g -G -w -u --shell --group --user"
_WRAPPERS = {
    "timeout": _Wrapper(_TIMEOUT, operands=1, clear=_TIMEOUT + " -v --verbose --foreground --preserve-status"),
    "time": _Wrapper("-f -o --format --output", clear="-p"),
    "nice": _Wrapper("-n --adjustment", clear="-n --adjustment -0 -1 -2 -3 -4 -5 -6 -7 -8 -9"),
    "stdbuf": _Wrapper(_STDBUF, clear=_STDBUF),
    "command": _Wrapper(clear="-p"),
    **dict.fromkeys(("nohup", "builtin", "noglob"), _Wrapper(clear="")),
    "xargs": _Wrapper(
        "-a -d -E -I -J -L -n -P -R -s -S -e? -i? -l? --arg-file --delimiter --max-args --max-procs --max-chars "
        "--process-slot-var",
        clear="",
    ),
    "env": _Wrapper("-u -C -P -a --unset --chdir --argv0", scripts="-S --split-string"),
    "sudo": _Wrapper(
        "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir --chroot --role --type "
        "--close-from --command-timeout --other-user",
        login=True,
    ),
    "doas": _Wrapper("-u -C", login=True),
    "pkexec": _Wrapper("--user", login=True),
    "su": _Wrapper(_SU, scripts="-c --command --session-command", operands=1, login=True),
    "runuser": _Wrapper(_SU, scripts="-c --command --session-command", login=True),
    "sg": _Wrapper(scripts="-c", operands=1, shell=True, login=True),
    "script": _Wrapper("-E -I -O -B -T -m", scripts="-c --command", operands=1, login=True),
    "flock": _Wrapper("-w -E --timeout --wait --conflict-exit-code", scripts="-c --command", operands=1),
    "watch": _Wrapper("-n -q -d? --interval --equexit", shell=True),
    "exec": _Wrapper("-a"),
    "ionice": _Wrapper("-c -n --class --classdata"),
    "chroot": _Wrapper("--userspec --groups", operands=1, login=True),
    "unshare": _Wrapper("-R -w -S -G --root --wd --setuid --setgid --map-user --map-group --propagation", login=True),
    "nsenter": _Wrapper("-t -S -G --target --setuid --setgid", login=True),
    "setpriv": _Wrapper("--reuid --regid --groups --inh-caps --ambient-caps --bounding-set"),
    "strace": _Wrapper("-a -b -e -E -I -o -O -p -P -s -S -u -U -X --output"),
    "ltrace": _Wrapper("-a -A -e -l -n -o -p -s -u -x"),
    "xvfb-run": _Wrapper("-e -f -n -p -s -w --server-args --server-num"),
    "systemd-run": _Wrapper("-u -p -E -M -H --unit --property --setenv --uid --gid"),
    "caffeinate": _Wrapper("-t -w"),
    "npx": _Wrapper("-p --package", scripts="-c --call"),
    "uvx": _Wrapper("-p --from --with --python"),
    **dict.fromkeys(("taskset", "chrt", "repeat", "faketime", "setarch"), _Wrapper(operands=1)),
    **dict.fromkeys((
        "setsid", "nocorrect", "busybox", "toybox", "fakeroot", "prlimit", "unbuffer", "chronic", "valgrind",
        "proxychains", "proxychains4", "torsocks", "bunx", "arch",
    ), _PLAIN),
    "direnv exec": _Wrapper(operands=1),
    "uv run": _Wrapper("-p --with --python --project --directory --group --extra --package --env-file"),
    "npm exec": _Wrapper("-p -w --package --workspace", scripts="-c --call"),
    "conda run": _Wrapper("-n -p --name --prefix --cwd"),
    **dict.fromkeys(
        ("poetry run", "pipenv run", "pdm run", "devbox run", "bundle exec", "pnpm exec", "yarn exec", "mise exec"),
        _PLAIN,
    ),
}  # fmt: skip
_RUNNERS = frozenset(name.partition(" ")[0] for name in _WRAPPERS if " " in name)
_SHELLS = ("sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh")
# Seen as a command's name only where the grammar has missed the construct.
_RESERVED = (
    "{", "}", "!", "[[", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "for", "select",
    "case", "esac", "function", "coproc",
)  # fmt: skip
FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
# Options whose value is a command.
_RUNNING_OPTIONS = {
    "rg": ("--pre", "--hostname-bin"),
    "sort": ("--compress-program",),
    "tar": ("-I", "--use-compress-program", "--to-command"),
    "rsync": ("-e", "--rsh"),
    "man": ("-P", "--pager"),
    "mapfile": ("-C",),
    "readarray": ("-C",),
    "compgen": ("-C", "-W"),
}
_GIT_RUNNING = ("--upload-pack", "--receive-pack", "--exec", "--extcmd", "--open-files-in-pager")
_GIT_RUNNING_KEYS = ("pager", "editor", "command", "fsmonitor", "external", "helper", "textconv", "askpass")


def unwrap(command: Command, script: Script) -> Inner:
    """What a command starts. Sets `command.runs` if the wrapper changes nothing."""
    inner: Inner = []
    for name, value in command.assignments:
        if name in variables.COMMANDS:
            inner.append(value)
        elif name in variables.EVALUATED and not value.isdigit():
            inner.append(UNKNOWN)
    if not command.words:
        return inner
    first, *args = command.words
    if kinds(first) & SPLITS and args:  # It may be empty.
        return [*inner, Command(args)]
    name = program_name(first)
    if name in _RUNNERS and args and f"{name} {args[0]}" in _WRAPPERS:
        name, args = f"{name} {args[0]}", args[1:]
        args = args[args.index("--") :] if name == "mise exec" and "--" in args else args
    if name in _WRAPPERS:
        inner += _wrapped(command, name, args)
    elif name in _SPECIAL:
        inner += _SPECIAL[name](command, args)
    elif first in _RESERVED:
        script.doubts(f"{first} stands where a command is expected")
        inner.append(Command(args))
    elif first in ("test", "["):
        unknown = [HOLE in word for word in args]
        pairs = zip(unknown, unknown[1:], strict=False)  # noqa: RUF007
        if "-v" in args or any(kinds(word) & SPLITS for word in args) or (True, True) in pairs:
            script.evaluates = True
            inner += [UNKNOWN] * any("(" in "".join((word, *getattr(word, "holes", ()))) for word in args)
    if name in _RUNNING_OPTIONS:
        running = _RUNNING_OPTIONS[name]
        inner += [value for option, value in split(args, running)[0] if among(option, running)]
    return inner


def _wrapped(command: Command, name: str, args: list[str]) -> Inner:
    wrapper = _WRAPPERS[name]
    options, words = split(args, wrapper.valued, permute=name in ("su", "script"))
    given = [option for option, _ in options]
    if name == "command" and ("-v" in given or "-V" in given):
        return []
    words = words[wrapper.operands :]
    if words and among(words[0], wrapper.scripts):  # As in `flock FILE -c SCRIPT`.
        return list(words[1:2])
    skipped = args[: len(args) - len(words)]
    inner: Inner = [UNKNOWN] * any(
        kinds(word) & (SPLITS | GLOB) or word[:2] == "-" + HOLE for word in skipped
    )
    scripts = [value for option, value in options if among(option, wrapper.scripts)]
    if scripts and name == "env":  # Its own quoting rules are not a shell's.
        return [*inner, " ".join(["env", *scripts, *words]), *[UNKNOWN] * ("\\" in "".join(scripts))]
    if scripts:
        return [*inner, *scripts]
    wrapped = Command(words)
    if name in ("env", "sudo", "time"):
        while words and (words[0] == "-" or "=" in words[0]):
            variable, word = words[0].partition("=")[0], words.pop(0)
            wrapped.assignments.append((variable, tail(word, len(variable) + 1)))
            inner += [UNKNOWN] * bool(kinds(word) & SPLITS or variable.startswith("BASH_FUNC_"))
    if not words:
        shell = wrapper.login and (
            name != "sudo" or any(among(each, ("-s", "-i", "--shell", "--login")) for each in given)
        )
        return [*inner, _input(command)] if shell else inner
    if name == "xargs":
        marks = [value or "{}" for option, value in options if among(option, ("-I", "-i", "-J", "--replace"))]
        wrapped.words = [_filled(word, marks[-1]) for word in words] if marks else [*words, FROM_INPUT]
    elif wrapper.shell:
        inner.append(" ".join(words))
    clear = wrapper.clear is not None and all(option in wrapper.clear for option in given)
    if clear and command.words[0] == name and not wrapped.assignments and not any(map(kinds, skipped)):
        command.runs = wrapped
    elif given and given[-1] in skipped[-1:] and given[-1].startswith("--") and len(words) > 1:
        # A long option that is not in the table may have taken what looks like the command.
        inner.append(Command([*name.split(), *words[1:]]))
    return [*inner, wrapped]


def _filled(word: str, mark: str) -> str:
    """A word in which xargs or find puts some text."""
    if mark not in word:
        return word
    text = word.replace(mark, HOLE)
    return Expanded(text, kinds(word) | INPUT, ("",) * text.count(HOLE))


def _input(command: Command) -> str:
    return UNKNOWN if command.stdin is None else command.stdin


def _is_stream(path: str) -> bool:
    return bool(kinds(path) & GLOB) or HOLE in path or path == "-" or "dev/" in path or "proc/" in path


def _shell(command: Command, args: list[str]) -> Inner:
    letters, at = "", 0
    while at < len(args) and args[at].startswith(("-", "+")) and HOLE not in args[at]:
        word, at = args[at], at + 1
        if word in ("-", "--"):
            break
        if word in ("--version", "--help"):
            return []
        if word.startswith("--command"):
            return [word.partition("=")[2] or "".join(args[at : at + 1])]
        if word.startswith("--"):
            at += word in ("--rcfile", "--init-file")
        else:
            letters += word
            at += word.count("o") + word.count("O")
    operands = args[at:]
    unclear: Inner = [UNKNOWN] * any(kinds(word) & (SPLITS | GLOB) for word in args[:at])
    if "c" in letters:
        return [*unclear, *operands[:1]]
    if not operands or "s" in letters:
        return [*unclear, _input(command)]
    return unclear + _source(command, operands)


def _source(command: Command, args: list[str]) -> Inner:
    args = args[1:] if args[:1] == ["--"] else args
    if args and _is_stream(args[0]):
        return [UNKNOWN, _input(command)]
    return [Command(["./" + args[0], *args[1:]])] if args and program_name(args[0]).endswith(".sh") else []


def _eval(command: Command, args: list[str]) -> Inner:
    line = " ".join(args[1:] if args[:1] == ["--"] else args)
    return [line, UNKNOWN] if any(kinds(word) & GLOB for word in args) else [line]


def _trap(command: Command, args: list[str]) -> Inner:
    return list(split(args, (), permute=False)[1][:1])


def _alias(command: Command, args: list[str]) -> Inner:
    return [f"{word.partition('=')[2]} {HOLE}" for word in args if "=" in word or HOLE in word]


def _rebinding(command: Command, args: list[str]) -> Inner:
    return [UNKNOWN] if any(word != "-r" for word in args) else []


def _find(command: Command, args: list[str]) -> Inner:
    inner: Inner = [UNKNOWN] * any(kinds(word) & SPLITS for word in args)
    for at, word in enumerate(args):
        if word in FIND_RUNS or (word == HOLE and (";" in args or "+" in args)):
            words: list[str] = []
            for each in args[at + 1 :]:
                if each == ";" or (each == "+" and words[-1:] == [HOLE]):
                    break
                words.append(_filled(each, "{}"))
            inner.append(Command(words))
    return inner


def _parallel(command: Command, args: list[str]) -> Inner:
    words = split(args, ("-j", "-n", "-N", "-a", "--jobs"), permute=False)[1]
    return [UNKNOWN, " ".join(words[: words.index(":::")] if ":::" in words else words)]


def _git(command: Command, args: list[str]) -> Inner:
    inner: Inner = []
    for before, word in zip(["", *args], args, strict=False):
        key, _, value = word.partition("=")
        if before == "-c" and key.lower().startswith("alias."):
            inner.append(value[1:] + " " + HOLE if value.startswith("!") else f"git {value} ${{_}}")
        elif before == "-c" and (key.lower().endswith(_GIT_RUNNING_KEYS) or key.lower().startswith("pager.")):
            inner.append(value.removeprefix("!"))
        elif key in _GIT_RUNNING:
            inner.append(value)
        elif before in _GIT_RUNNING or (before == "-x" and ("rebase" in args or "difftool" in args)):
            inner.append(word)
        elif key == "--config-env" or (before == "-c" and HOLE in key):
            inner.append(UNKNOWN)
    for at in range(len(args) - 1):
        if (args[at], args[at + 1]) in (("bisect", "run"), ("submodule", "foreach")):
            inner.append(" ".join(split(args[at + 2 :], (), permute=False)[1]))
    return inner


def _sed(command: Command, args: list[str]) -> Inner:
    from stockade.permissions.shell.sed import Sed

    return [UNKNOWN] * Sed(args).may_run


def _setting(command: Command, args: list[str]) -> Inner:
    """A subscript in a name, an integer variable and a name reference all evaluate text."""
    names = variables.names_set(command)
    declares = command.words[0] in ("declare", "typeset", "local")
    typed = declares and any(word[:1] == "-" and not set("inaA").isdisjoint(word) for word in args)
    if typed or any("[" in name or HOLE in name or name in variables.EVALUATED for name in names):
        return [UNKNOWN]
    values = {word.partition("=")[0]: tail(word, word.find("=") + 1) for word in args if "=" in word}
    inner: Inner = [UNKNOWN] * any(value.startswith("(") for value in values.values())
    set_otherwise = command.words[0] not in variables.DECLARING
    return inner + [values.get(name, HOLE * set_otherwise) for name in names if name in variables.COMMANDS]


_SPECIAL: dict[str, Callable[[Command, list[str]], Inner]] = {
    **dict.fromkeys(_SHELLS, _shell),
    **dict.fromkeys(variables.SETTING, _setting),
    **dict.fromkeys(("hash", "enable", "let", "fc"), _rebinding),
    "source": _source,
    ".": _source,
    "eval": _eval,
    "trap": _trap,
    "alias": _alias,
    "find": _find,
    "parallel": _parallel,
    "git": _git,
    "sed": _sed,
}
