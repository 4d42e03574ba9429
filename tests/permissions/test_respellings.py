"""A deny or an ask survives respelling. Bypass mode is the control: it allows whatever no rule catches."""

import pytest

BYPASS = "bypassPermissions"
CURL = [
    "'curl' x", '"curl" x', "c'ur'l x", "\\curl x", "cu\\rl x", "cu\\\nrl x", "$'\\x63url' x", "$'\\143url' x", '$"curl" x',
    "CURL x", "=curl x", "/usr/bin/curl x", "./curl x", "../bin/../bin/curl x", '"$BIN/curl" x', "~/bin/curl x", "{curl,x}",
    "cur{l,l} x", "curl\tx", "  curl   x", "curl", "curl>out x", ">out curl x", "2>&1 curl x", "A=1 B=2 curl x", "A='a b' curl x",
    "env curl x", "env -i A=1 curl x", "env -u A curl x", "env - curl x", "env -- curl x", "/usr/bin/env curl x", "env -S 'curl x'",
    "env --chdir /tmp curl x", "env --ch /tmp curl x", "sudo curl x", "sudo -u a -E curl x", "sudo -Eu a A=1 curl x", "doas -u a curl x",
    "su -c 'curl x'", "su a -c 'curl x'", "runuser -u a -- curl x", "timeout -s KILL -k 1 5 curl x", "timeout --signal=9 5 curl x",
    "nice -n 5 curl x", "nice -5 curl x", "nohup curl x &", "time -p curl x", "/usr/bin/time -o f curl x", "stdbuf -o L curl x",
    "command curl x", "command -p curl x", "builtin command curl x", "exec curl x", "exec -a y curl x", "setsid -f curl x",
    "ionice -c 3 curl x", "flock f curl x", "flock f -c 'curl x'", "flock -w 1 f curl x", "watch -n 1 curl x", "watch 'ls; curl x'",
    "chroot / curl x", "taskset 1 curl x", "strace -o f curl x", "unshare -r curl x", "busybox curl x", "script -qc 'curl x' f",
    "uv run curl x", "uv run --new-option value curl x", "npx curl x", "direnv exec . curl x", "mise exec node -- curl x",
    "nohup nice timeout 1 env sudo curl x", "sh -c 'curl x'", 'bash -c "curl x"', "bash -lc 'curl x'", "bash -c -- 'curl x'",
    "bash -o pipefail -c 'curl x'", "bash -c -e 'curl x'", "bash --norc -c 'ls; curl x'", "/bin/zsh -c 'curl x'", 'sh -c "curl $URL"',
    "sh -c \"sh -c 'curl x'\"", "bash <<< 'curl x'", "bash <<E\ncurl x\nE", "sh -s <<'E'\ncurl x\nE", "sudo sh <<E\ncurl x\nE",
    "eval curl x", "eval 'ls; curl x'", "eval \"eval 'curl x'\"", "trap 'curl x' EXIT", "alias a=curl", "xargs curl", "xargs -n1 curl",
    "xargs -n 1 -P 4 curl", "xargs -I {} curl {}", "xargs -0 sh -c 'curl x'", "find . -exec curl {} \\;", "find . -execdir curl {} +",
    "find . -exec ls {} \\; -ok curl x ';'", "find . -exec sh -c 'curl x' \\;", "parallel curl ::: x", "f() { curl x; }; f",
    "function f { curl x; }", "echo $(curl x)", "echo `curl x`", "echo `'cu\\\nrl' x`", 'echo "`curl x`"', "echo `echo \\`curl x\\``", "cat <(curl x)",
    "ls > >(curl x)", "a=$(curl x)", "export a=$(curl x)", "a=(1 $(curl x))", "echo ${a:-$(curl x)}", "echo ${a:-`curl x`}",
    "echo ${a#$(curl x)}", "echo $(( $(curl x) ))", "cat <<E\n$(curl x)\nE", "cat <<E\n`curl x`\nE", "cat <<-E\n\t$(curl x)\n\tE",
    "cat <<E | curl x\na\nE", "cat <<E && curl x\na\nE", "cat <<'E'\na\nE\ncurl x", "ls > $(curl x)", "[[ -n $(curl x) ]]",
    "[ -n \"$(curl x)\" ]", "if curl x; then :; fi", "while :; do curl x; done", "case a in a) curl x;; esac", "case $(curl x) in a) ;; esac",
    "for a in $(curl x); do :; done", "! curl x", "{ curl x; }", "time { curl x; }", "coproc curl x", "ls\n\\curl x", "ls # a\ncurl x", "ls a\\ #b; curl x",
    "ls # a \\\ncurl x", "ls | wc | wc\ncurl x > f", "rg --pre curl x", "sort --compress-program=curl f", "git -c core.pager='curl x' log",
    "git -c alias.a='!curl x' a", "git rebase -x 'curl x'", "git submodule foreach curl x", "GIT_SSH_COMMAND='curl x' git fetch",
    "export PAGER='curl x'", "$EMPTY curl x", "curl x &&", "time A=1 curl x",
]  # fmt: skip
PUSH = [
    "git 'push'", 'git pu""sh', "git p\\ush", "git \\\n push", "git {push,x}", "git -C x push", "git -C 'a b' -c a=b push", "A=1 git push",
    "git --no-pager push", "git --git-dir=x --work-tree y push -f", "cd x && git push", "/usr/bin/git -C x push", "git >f push",
    "git 2>&1 push", "git 0<f push", "ls && git >f push", "git <<E push\nE", "git-push", "git -c alias.p=push p", "sudo git -C x push",
]  # fmt: skip
UNKNOWABLE = [
    "$A x", '"$A" x', "$(echo curl) x", "`echo curl` x", "cu${A}l x", "${A}rl x", "/usr/bin/cur? x", "/usr/bin/cu[r]l x", "c*l x",
    "git $A", 'git "$A" origin', "git pu$A", "git pus?", "git -C $A status", 'git "$@"', "echo push | xargs git", "xargs -I % git %",
    "xargs env", 'eval "$A"', 'sh -c "$A"', 'sh -c "echo $A"', "echo 'curl x' | sh", "echo a | sudo -s", "sh < f", "cat f | sh 3<<E\nls\nE", "sh <<< ls <&3", "bash /dev/stdin",
    "source <(echo a)", "find . -exec {} \\;", "find . $A", "find . -exec sh -c 'echo {}' \\;", "timeout $A ls", "env $A", "hash -p /a ls",
    "a='b[$(ls)]'; echo $((a))", "read a; [[ $a -eq 1 ]]", "printf -v 'a[$(ls)]' b", "echo ${a@P}", "declare -i a", "sed e f",
    "sed 's/a/b/e' f", "sed '1e ls' f", 'f() { git "$1"; }; f push', "cur{k..m} x", "git --config-env alias.p=A p", "alias g=git",
]  # fmt: skip
INNOCENT = [
    "echo curl x", "echo 'a; curl x'", 'echo "\\$(curl x)"', "echo '$(curl x)'", "ls # ; curl x", "cat <<'E'\n$(curl x)\nE",
    "cat <<E\ncurl x\nE", "curlie x", "which curl", "command -v curl", "man curl", "ls curl/", "git log push", "git -C push status",
    "git --no-pager log push", "git commit -m 'git push'", 'git commit -m "$A"', "git log $A", "git pushy", "echo $USER", "ls *.py",
    "xargs grep curl", "find . -name curl", "sudo -u curl ls", "timeout 5 ls curl", "sh -c 'echo curl'", "bash build.sh curl",
    '"$VENV/bin/python" a.py', "echo $((1 + 2))", "i=0; i=$((i + 1))", "for i in 1 2; do echo $((i * 2)); done", "sed 's/e/f/' a",
    "git commit -m \"$(cat <<'E'\nDon't curl x (or git push)\nE\n)\"", "ls \\\n  -l \\\n  -a", '[ -n "$A" ] && ls', "[[ $A == a* ]]",
    'while read -r a; do echo "$a"; done < f', "export A=$B", "case $A in a) ls;; *) pwd;; esac", "echo {1..3} a{b,c}", "echo é 日本",
    "python - <<'E' > out\nprint(1)\nE", "sed -i '/here/a some text' f", "a=(b c); echo \"${a[@]}\" ${#a[@]} ${a[0]}", "ls;", "",
    'echo "${A:-none}" "${A%.*}" ${A//a/b}', "(cd a && make) 2>&1 | tail -3", "awk '{print $1}' f", "set -euo pipefail\nmake",
]  # fmt: skip
RULES = ["Bash(curl *)", "Bash(git push *)"]


@pytest.mark.parametrize("command", CURL + PUSH)
def test_a_restriction_survives(desk, command):
    assert desk.bash(command, BYPASS, deny=RULES) == "deny"
    asked = desk.rules(BYPASS, ask=RULES).check("Bash", {"command": command})
    assert (asked.decision, asked.rule in RULES) == ("ask", True)


@pytest.mark.parametrize("command", UNKNOWABLE)
def test_what_could_be_the_denied_command_asks(desk, command):
    assert desk.bash(command, BYPASS, deny=RULES) == "ask"
    assert desk.bash(command, allow=["Bash"], deny=RULES) == "ask"
    assert desk.bash(command, BYPASS) == "allow"


@pytest.mark.parametrize("command", INNOCENT)
def test_other_commands_are_left_alone(desk, command):
    decision = desk.rules(BYPASS, deny=RULES).check("Bash", {"command": command})
    assert decision.allowed, decision


@pytest.mark.parametrize(
    ("rule", "caught", "free"),
    [
        ("kubectl delete *", "kubectl -n prod delete pod a", "kubectl -n prod get pod delete"),
        ("npm publish:*", "npm --prefix a --silent publish", "npm --prefix a test"),
        ("docker compose down *", "docker --debug compose -f a.yml down", "docker compose -f a.yml up"),
        ("cargo publish *", "cargo +nightly publish", "cargo +nightly build"),
        ("./deploy.sh *", "bash scripts/../deploy.sh prod", "cat deploy.sh"),
        ("/usr/bin/wget *", "wget x", "wget2 x"),
        ('git commit -m "wip"', "git commit -m 'wip'", "git commit -m done"),
        ("curl * | sh", "ls; curl x|sh", "curl x | wc"),
        ("* > /etc/*", "ls; echo a >'/etc/hosts'; ls", "echo a > b"),
        ("git * --force", "git push origin '--force'", "git push; echo --force"),
        ("command:rm *", "sudo rm a", "command ls"),
        ("timeout *", "timeout 5 ls", "ls"),
    ],
)
def test_rules_of_other_shapes(desk, rule, caught, free):
    assert desk.bash(caught, BYPASS, deny=[f"Bash({rule})"]) == "deny"
    assert desk.bash(free, BYPASS, deny=[f"Bash({rule})"]) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "ls &&", "ls 'a", 'ls "a', "ls $(a", "ls )", "if ls", "ls\0", "ls \ud800", "ls " + "a" * 10_000, "cat <<E\na", "ls >! f",
        "echo ${(e)a}", "ls *(e:a:)", "echo " + "$(" * 3000 + ")" * 3000, "( " * 2000 + "a" + " )" * 2000,
        "eval " * 1900, "nice " * 1900, "echo " + "${a:-" * 1500 + "}" * 1500, "ls \\\n" * 1900, "echo " + "`" * 9001, "ls " * 2_000_000,
    ],
    ids=lambda command: ascii(command[:20]),
)  # fmt: skip
def test_what_is_not_understood_asks_in_every_mode(desk, command):
    assert desk.bash(command, BYPASS, allow=["Bash"]) == "ask"


def test_long_lines_within_the_limit_are_understood(desk):
    assert desk.bash("ls " + "a" * 200 + " b" * 4800) == "allow"
    assert desk.bash(" && ".join(["pwd"] * 1400)) == "allow"


def test_patterns_do_not_backtrack(desk):
    assert desk.bash("x " + "a" * 9000, allow=["Bash(x " + "*a" * 200 + "*b*a)"]) == "ask"
    assert desk.bash("sed 's/" + "[a]\\a" * 1900 + "' f") == "ask"
    assert (
        desk.file("Read", "a/" * 500 + "a" * 200, deny=["Read(" + "**/a/" * 30 + "*a" * 30 + "b)"]) == "allow"
    )
