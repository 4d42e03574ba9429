"""What approves a line of shell: rules, the read-only set and acceptEdits."""

import pytest

BYPASS = "bypassPermissions"
# Each line that only reads, beside a near twin that does not.
READ_ONLY = [
    ("ls -la src", "ls /etc"), ("cat a b", "cat a ../b"), ("cat '~'/a", "cat ~/a"), ("head -n 3 a", "head -n 3 {HOME}/a"),
    ("grep -r /etc/ .", "grep -r a /etc/"), ("grep -A 3 /a/ b", "grep -f /etc/a b"), ("grep -e /a b", "grep -e a /b"),
    ("wc -l a", "wc --files0-from=a"), ("diff a b", "diff --from-file=/etc/a b"), ("find a", "find '' /etc"), ("ps -eo pid", "ps -auxe"), ("du -sh /usr", "stat /usr"), ("ls *.py", "ls ../*"),
    ("ls .git*", "ls .*/a"), ("cat {a,b}", "cat {a,/etc/b}"), ("find . -name '*.py'", "find / -name a"), ("find . -print", "find . -fprint a"),
    ("find -L . -type f", "find -L /etc"), ("find . -type f", "find . -exe\\c ls {} +"), ("find . -ls", "find . -fls a"),
    ("find . -name a", "find . -de'lete'"), ("sort -k2 -n a", "sort -no b a"), ("sort -u a", "sort --out=b a"), ("sort a", "sort *"),
    ("sort -r a", "sort --compress-prog=sh a"), ("rg a src", "rg --pre sh a"), ("rg --pretty a", "rg --pre=sh a"), ("rg -i a", "rg -iz a"),
    ("rg -g '*.py' a", "rg a *.py"), ("sed -n 1,5p a", "sed -n '1w b' a"), ("sed -n '/a/,/b/p' a", "sed -n '1e ls' a"),
    ("sed 's/a/b/g' a", "sed 's/a/b/w c' a"), ("sed 's|a|b|' a", "sed 's/a/b/e' a"), ("sed -n -e 1p a", "sed -n -e 1p -e 'W b' a"),
    ("sed -n '$p' a", "sed -ni 1p a"), ("sed -n '1p;2q' a", "sed -n -f b a"), ("sed -n 1p a", "sed -n 1p a --in-pl"),
    ("sed 's/[[:space:]]*$//' a", "sed 's/[/]/a/w b/' a"), ("sed -n 2p a", "sed -n 'r /etc/a' a"), ("tree -L 2", "tree -o a"),
    ("file a", "file -m b a"), ("file -b a", "file -C"), ("ps aux", "ps eww"), ("ps -ef", "ps -o environ"), ("date +%F", "date -s now"),
    ("date -u", "date 01010000"), ("docker ps -a", "docker -H a ps"), ("docker ps", "docker ps --context a"), ("jq -r .a b", "jq -n env"),
    ("jq . a", "jq --rawfile b /etc/a ."), ("sort a | uniq -c", "uniq a b"), ("printf '%s\\n' a", "printf -v PATH a"),
    ("test -f a", "test -v 'a[$(ls)]'"), ("[ -d a ]", "[ a > b ]"), ("echo a", "echo $A"), ("echo 'a $(b)'", 'echo "a $(pwd)"'),
    ("git diff HEAD~1 -- a", "git diff --output=a"), ("git log -p", "git log --ext-diff"),
    ("git show HEAD:a", "git -c core.pager=a show"), ("git --no-pager log", "git -C a log"), ("git grep a", "git grep -Osh a"),
    ("git diff a b", "git diff --no-index /etc/a b"), ("git branch -a", "git branch a"), ("git branch --list 'a*'", "git branch -D a"),
    ("git tag", "git tag a"), ("git remote -v", "git remote add a b"), ("git stash list", "git stash"), ("git reflog", "git reflog expire"),
    ("git config --get a.b", "git config a.b c"), ("git log --format=%H", "git log *"), ("git status", "git ls-remote a"),
    ("cd src && cat ../a", "cd src; cat ../a"), ("cd . && git status", "cd src && git status"), ("cd src", "cd .."), ("cd ./src", "cd"),
    ("cd src/", "cd -"), ("ls", "./ls"), ("timeout 5 ls", "./timeout 5 ls"), ("nice ls", "LANG=C ls"), ("time ls", "time -o a ls"),
    ("ls 2>&1 >/dev/null", "ls >&a"), ("ls &>/dev/null", "ls &>a"), ("wc < a", "wc < *.py"), ("wc <<< a", "wc <<< $A"),
    ("cat <<'E'\n$A\nE", "cat <<E\n$A\nE"), ("cat < a", "cat < /dev/tcp/example.com/80"), ("cd src && wc a", "cd src && wc < a"),
    ("if ls; then pwd; fi", "(ls)"), ("ls; pwd", "ls() { pwd; }; ls"), ("a=1; ls", "PATH=a; ls"), ("b=1; ls", "A=1"), ("c=1", "a['$(b)']=1"),
    ("for a in b; do ls; done", "for PATH in b; do ls; done"), ("true", "unset PATH"), ("pwd", "export A=1"), ("id", "env"),
    ("whoami", "printenv"), ("uname -a", "ping example.com"), ("sleep 1", "dig example.com"), ("cut -d / -f 1 a", "awk 1 a"),
    ("tail -f a", "echo /etc/a | xargs cat"), ("d=a", "https_proxy=a"), ("ls >/dev/null a", "ls >/dev/null /etc"),
]  # fmt: skip


@pytest.mark.parametrize(("reads", "does_more"), READ_ONLY)
def test_the_read_only_set(desk, reads, does_more):
    assert desk.bash(reads) == "allow"
    assert desk.bash(does_more) == "ask"


@pytest.mark.parametrize(
    ("rules", "allowed", "asked"),
    [
        (["cd *", "git *"], "cd x && git status", "cd x && python3 y.py"),
        (["cd:*"], "cd x", "cd x && python3 y.py"),
        (["make *"], "make a && make b | tail", "make a && b"),
        (["make * all"], "make a all", "make a; b all"),
        (["make *"], "'make' \"a\"", "'make a'"),
        (["make *"], "make \\\n a", "make\\\nx a"),
        (["make *"], "make a", "/usr/bin/make a"),
        (["make *"], "CI=1 TZ=UTC LC_ALL=C make", "LC_ALL=1 make"),
        (["make *"], "NO_COLOR=1 timeout 5 make", "DEBUG=1 make"),
        (["make *"], "nice -n 5 nohup make", "env make"),
        (["make *"], "command make", "command -v make"),
        (["make *"], "make *.o ~/a", "make $A"),
        (["make *", "date *"], 'make "at $(date)"', 'make "$(date)"'),
        (["make *", "date *"], 'make "at $(date)"', "make at$(date)"),
        (["make *", "date *"], 'make "at $(date)"', 'make "at `date`"'),
        (["make *", "date *"], 'make "at $(date)"', 'make "at $(pwd)"'),
        (["make *", "date *"], "NOW=$(date); make", "PATH=$(date); make"),
        (["make *", "date *"], "date | make", "make <(date)"),
        (["make *"], "make \"$(cat <<'E'\na $(b)\nE\n)\"", 'make "$(cat <<E\na $(b)\nE\n)"'),
        (["make $(date)"], "make $(date)", "make $(date); a"),
        (["A=1 make *"], "A=1 make a", "A=1 B=2 make a"),
        (["* --version"], "a --version", "$A --version"),
        (["* --version"], "a --version", "LD_PRELOAD=b a --version"),
        (['git commit -m "a b"'], 'git commit -m "a b"', "git commit -m a b"),
        (["make"], "make", "xargs make"),
        (["timeout *", "make"], "timeout 5 make", "timeout 5 a"),
        (["flock *", "flock a make"], "flock a make", "flock b make"),
        (["cat *"], "cat a", "cat /etc/a"),
        (["export *", "make"], "export A=1; make", "export PATH=a; make"),
        (["printf *"], "printf -v a b", "printf -v 'a[$(b)]' c"),
        (["touch *"], "touch a", "touch .git/hooks/a"),
        (["cp *"], "cp a b", "cp a/.bashrc ."),
        (["make *"], "make >/dev/null", "make > a"),
        (["ls \\*"], "ls '*'", "ls /etc"),
    ],
)
def test_allow_rules(desk, rules, allowed, asked):
    allow = [f"Bash({rule})" for rule in rules]
    assert desk.bash(allowed, allow=allow) == "allow"
    assert desk.bash(asked, allow=allow) == "ask"


@pytest.mark.parametrize(
    ("allowed", "asked"),
    [
        ("cp a b", "cp -r a b"), ("cp a b", "cp /etc/a b"), ("cp a b", "cp -t /tmp a"), ("rm -rf a", "rm -rf ../a"), ("rm *.o", "rm $A"),
        ("timeout 5 mkdir a", "sudo mkdir a"), ("sed -i s/a/b/ c", "sed -i s/a/b/ .git/config"), ("sed -i.bak 1d c", "sed -i '1w /tmp/a' c"),
        ("echo a > b", "echo a > ../b"), ("echo a >| b", "echo a > *.txt"), ("cd src && echo a > b", "cd .claude && echo a > settings.json"),
        ("cd src && touch a", "cd .git; touch config"), ("touch a", "touch .GIT/a"), ("rmdir a", "rmdir -p a"), ("touch src/a", "touch out/a"),
        ("echo a > src/b", "echo a > out/b"), ("rm src/*", "rm .gi*/config"), ("cd src && rm a", "cd out && rm a"),
        ("cd src; touch a", "while true; do touch a; cd ..; done"),
    ],
)  # fmt: skip
def test_accept_edits(desk, allowed, asked):
    desk.write(".git/config")
    (desk.project / "out").symlink_to(desk.outside)
    assert desk.bash(allowed, "acceptEdits") == "allow"
    assert desk.bash(asked, "acceptEdits") == "ask"


def test_file_rules_approve_redirections(desk):
    allow = ["Bash(make *)", "Bash(tee *)", "Edit(logs/**)", "Read(~/data/**)"]
    for command in ("make > logs/a", "make | tee logs/a", "make < {HOME}/data/a", "cat ~/data/a"):
        assert desk.bash(command, allow=allow) == "allow"
        assert desk.bash(command, allow=allow[:2]) == "ask"
    assert desk.bash("make > logs/a", "plan", allow=allow) == "ask"
    assert desk.bash("cat /etc/a $(b)", allow=["Bash"]) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "cat ./.env", "cat src/../.env", "cat '.e'nv", "cat .en?", "cat .{env,a}", "cat link", "tail -n1 .env", "grep a .env", "grep -f .env a",
        "sed -n p .env", "sort < .env", "cp .env a", "base64 .env", "source .env", "sudo cat .env", "sh -c 'cat .env'", "cd src && cat ../.env",
        "cat $PWD/.env", "cat ~/.keys/a", 'cat "$HOME/.keys/a"', "cat ~/.keys/*", "cd ~ && cat .keys/a", "git show HEAD:.env", "dd if=.env",
        "echo a > .env", "{ ls; } > gen/lib/a", "ls && ls >> gen/lib/a", "sed -i 1d gen/lib/a", "rm gen/lib/a", "rm -r gen", "mv a gen/lib/",
        "sort -o gen/lib/a b", "env -C gen touch lib/a", "cat 0< .env", "echo $(< .env)",
    ],
)  # fmt: skip
def test_path_denies_bind_commands(desk, command):
    (desk.project / "link").symlink_to(desk.write(".env"))
    assert desk.bash(command, BYPASS, deny=["Read(/.env)", "Read(~/.keys/)", "Edit(gen/lib/**)"]) == "deny"
    assert desk.bash(command, BYPASS, deny=["Read(/other)", "Edit(other/lib/**)"]) == "allow"


def test_a_file_that_could_be_the_denied_one_asks(desk):
    for command in ("cat $A", 'cd "$A" && cat b', "ls | xargs cat", 'echo a > "$A"'):
        assert desk.bash(command, BYPASS, deny=["Read(.env)"]) == "ask"
        assert desk.bash(command, BYPASS) == "allow"
    assert desk.bash("echo .env; grep .env a", BYPASS, deny=["Read(.env)"]) == "allow"


@pytest.mark.parametrize(
    ("critical", "ordinary"),
    [
        ("rm -rf //", "rm -rf /tmp/a"), ("rm -rf /*", "rm -rf /tmp/a/*"), ("rm -rf /usr/../etc/", "rm -rf /usr/lib/a"), ("rmdir /opt", "rmdir a"),
        ("rm -rf ~/", "rm -rf ~/a"), ("rm -rf $HOME", "rm -rf $HOME/a"), ('rm -rf "${HOME:?}"/*', 'rm -rf "${A:?}"/'), ("rm -rf ~/*", "rm -f ~/a/*.o"),
        ("rm -rf .", "rm -rf ./a"), ("rm -rf *", "rm -rf a/*"), ("rm -rf ./*/", "rm -rf a/*/"), ("rm -rf ../proj*", "rm -rf ../outside/a*"),
        ('rm -rf "$PWD"', 'rm -rf "$PWD/a"'), ('rm -rf "$A"/', 'rm -rf "$A"'), ('rm -rf "$1"/*', 'rm -rf "$1"/a'), ('rm -rf "$A/usr"', 'rm -rf "$A/build"'),
        ('a=$(pwd); rm -rf "$a"', 'a=$(mktemp -d); rm -rf "$a"'), ("a=/; rm -rf $a", "a=b; rm -rf $a"), ("export a=~; rm -rf $a", "a=~/b; rm -rf $a"),
        ("rm -rf $(a)", "rm -f $(a)"), ("rm -rf ~/$(a)", "rm -rf ~/b/$(a)"), ("rm -rf /$A", "rm -rf a/$A"), ("rm -rf '\\'", "rm -rf '~'"),
        ("sudo /bin/rm -r -- /", "sudo /bin/rm -r -- a"), ("(rm -rf ~)", "(rm -rf a)"), ("cat <(rm -rf /)", "echo rm -rf /"),
        ("cd / && rm -rf usr", "cd a && rm -rf usr"), ("rm -rf {/,a{b,c}}", "rm -rf a{1..3}"), ("rm -rf {a,/}", "rm -rf {a,b}"), ("rm -rf root/", "rm root"), ("eval 'rm -rf ~'", "ls | xargs rm -rf"),
        ("rm -rf ~/lib/*.o", "rm -rf ~/lib"), ('rm -rf "$A/$B"', 'rm -rf "${A:?}/$B"'), ('cd "$A"; rm -rf *', 'cd "$A"; rm -rf b'),
    ],
)  # fmt: skip
def test_the_circuit_breaker(desk, critical, ordinary):
    (desk.project / "root").symlink_to("/")
    rules = {"allow": ["Bash"], "additionalDirectories": ["~/lib"]}
    assert desk.bash(critical, BYPASS, **rules) == "ask"
    assert desk.bash(ordinary, BYPASS, **rules) == "allow"
