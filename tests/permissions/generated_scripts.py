"""Seeded scripts of harmless stubs, in as many spellings as bash has."""

import random
from shlex import quote

STUBS = [f"stub{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]

NAMES = [
    "@", "@", "@", "'@'", '"@"', "\\@", "st''^", 'st"^"', "s\\t^", "st\\\n^", "$'\\x73t^'", "$'\\163't^", '$"@"',
    "./bin/@", "{@,x}", "st{^,}", '"s"\\t^',
]  # fmt: skip
HIDDEN_NAMES = ["$(echo @)", "${no:-@}", "$no@", "${no}@", "bin/s?^", "`echo @`"]
ARGUMENTS = [
    "x", "-f", "'a b'", '"a;b"', "a\\;b", "'$(no)'", "\\$x", "a#b", "'#'", "{}", "a=b", "$no", '"$no"', "2>&1", ">out",
    "</dev/null", "\\\n y", "'a\nb'", "\\ ", "é", '"\\""', "'\\'", "$'\\''", "\\#", "}", "]", "!", "--", "$", '""', "a\rb",
]  # fmt: skip
# % is a script, § a simple command, ¿ a script quoted as one word, @ a stub and ¤ a fresh number.
FORMS = [
    "%; %", "%\n%", "% && %", "false || %", "% | %", "% |& %", "{ %; } &\nwait", "( % )", "{ %; }", "! §", "time §",
    "if §; then %; fi", "if false; then :; elif §; then %; else :; fi", "for i in 1; do %; done", "for i in $( % ); do :; done",
    "while §; do %; break; done", "until :; do :; done; %", "case x in y) ;; x|z) %;; esac", "case $( % ) in *) ;; esac",
    "for ((i=0;i<1;i++)); do %; done", "f¤() { %; }; f¤", "function g¤ { %; }; g¤", ": $( % )", ': "a $( % ) b"', ": `§`",
    ': "`§`"', ": `§` `§`", "cat <( % )", "v=$( % )", "v=$( % ) §", "export v=$( % )", "v=(a $( % ))", ": ${no:-$( % )}",
    ': "${no:-$( % )}"', ": ${no:-`§`}", ": ${PATH#$( % )}", ": ${PATH/a/$( % )}", "[[ -n $( % ) ]]", '[ -n "$( % )" ]',
    "cat <<< $( % )", ": > out$( % )", "cat <<E¤\n$( % )\nE¤\n:", "cat <<E¤\n a `§`\nE¤\n:", "cat <<-E¤\n\t$(§)\n\tE¤\n:",
    "cat <<'E¤'\n$(no)\nE¤\n%", "cat <<E¤ | §\nx\nE¤\n:", "cat <<E¤ && §\nx\nE¤\n:", "cat <<E¤ >out\nE¤x\nE¤\n%",
    ': "$(cat <<\'E¤\'\nit\'s )\nE¤\n)"; %', "bash <<'E¤'\n%\nE¤\n:", "sh -c ¿", "bash -ec ¿", "bash -o pipefail -c ¿ x", "eval ¿",
    "bash <<< ¿", "( trap ¿ EXIT )", "env §", "env -u X A=1 §", "A=1 §", ">out §", "timeout -s KILL 5 §", "nice -n 1 §",
    "nohup §", "command §", "( exec § )", "stdbuf -oL §", "setsid -w §", "echo x | xargs §", "echo x | xargs -I {} -n1 §",
    "find . -maxdepth 0 -exec § \\;", "flock lock §", "flock lock -c ¿", ": # no \\\n%", "# it's\n%", "% # no\n:", "§ \\\n  && %",
    "§ | § | §\n§ >out", "§ &&\n%",
]  # fmt: skip
HIDDEN_FORMS = [
    "echo ¿ | sh", "v=¿; eval \"$v\"", ". <(echo ¿)", "v='a[$(@)]'; : $((v))", "v='a[$(@)]'; [[ $v -eq 1 ]]",
    "v='$(@)'; : ${v@P}", "printf -v 'a[$(@)]' x", "test -v 'a[$(@)]'", "v='a[$(@)]'; : ${!v}", "a['$(@)']=1",
    "declare -i n='a[$(@)]'", "let 'a[$(@)]'", "read 'a[$(@)]' <<< x", "v='a[$(@)]'; : ${PATH:v}", "echo @ | xargs env",
    "( shopt -s expand_aliases; alias k=@\neval k )", "( hash -p bin/@ k; k )", "( PS4='$(@)'; set -x; : )", "coproc @; wait",
    "time { @; }", ": $(( $(@) + 1 ))", "((@) )", "BASH_ENV='$(@)' bash -c :", ": `: \\`@\\``", "env -S '@ x'",
    "echo @ | sed e", ": \"${no:-'$(@)'}\"", "cat <<A <<B\nA\n$(@)\nB\n:", ": >& '$(@)'", ": a\\ #b; @", ": $(:)#b; @",
]  # fmt: skip
NOISE = [
    "\\",
    "\\\n",
    "'",
    '"',
    "\n",
    " ",
    "#",
    ";",
    "`",
    "$",
    "(",
    ")",
    "{",
    "}",
    "\t",
    "\r",
    "''",
    "<",
    "|",
]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.stubs = self.random.sample(STUBS, len(STUBS))
        self.count = 0

    def stub(self):
        self.count += 1
        return self.stubs[self.count % len(STUBS)]

    def command(self):
        stub, spellings = self.stub(), HIDDEN_NAMES if self.random.random() < 0.02 else NAMES
        name = self.random.choice(spellings).replace("@", stub).replace("^", stub[2:])
        return " ".join([name, *self.random.choices(ARGUMENTS, k=self.random.choice((0, 0, 1, 2)))])

    def script(self, depth):
        if not depth:
            return self.command()
        form = self.random.choice(HIDDEN_FORMS if self.random.random() < 0.08 else FORMS)
        self.count += 1
        form = form.replace("¤", str(self.count)).replace("@P", "\0")
        fillers = {
            "%": lambda: self.script(self.random.randrange(depth)),
            "¿": lambda: quote(self.script(depth - 1)),
            "§": self.command,
            "@": self.stub,
            "\0": lambda: "@P",
        }
        return "".join(fillers[char]() if char in fillers else char for char in form)


def generate(seed):
    """Every third script is damaged a little, to reach forms that nobody thought of."""
    writer = Writer(seed)
    script = writer.script(writer.random.choice((1, 2, 3)))
    for _ in range(writer.random.choice((1, 2)) if seed % 3 == 0 else 0):
        at = writer.random.randrange(len(script) + 1)
        script = script[:at] + writer.random.choice(NOISE) + script[at:]
    return script
