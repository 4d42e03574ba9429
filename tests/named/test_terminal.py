"""A joined command has a terminal of its own, which behaves as the real one would."""

import pytest
from support import terminal
from support.place import until
from support.terminal import PROMPT


@pytest.fixture
def shell(place, dev):
    with terminal.shell(place) as session:
        yield session


def test_typing_resizing_interrupting_and_suspending(shell):
    shell.sendline("stockade run --name dev -- env PS1='in$((1+1))> ' bash --norc --noediting")
    shell.expect_exact("in2> ")
    shell.setwinsize(33, 77)
    shell.sendline("until stty size | grep -q 77; do sleep 0.05; done; sh -c 'stty size; exec sleep 30'")
    shell.expect_exact("33 77")
    shell.sendintr()
    shell.expect_exact("in2> ")
    shell.sendline("exit 5")
    shell.expect_exact(PROMPT)
    shell.sendline("echo status $?; stockade run --name dev -c 'echo up$((1+1)); read line; echo got $line'")
    shell.expect_exact("status 5")
    shell.expect_exact("up2")
    shell.sendcontrol("z")
    shell.expect_exact("Stopped")
    shell.sendline("fg")
    shell.expect_exact("read line")
    shell.sendline("it")
    shell.expect_exact("got it")


def test_a_pipeline_gets_the_keyboard_when_it_reads(shell):
    shell.sendline("stockade run --name dev -c 'echo up$((1+1)) >&2; read line; echo got $line' | tr a-z A-Z")
    shell.expect_exact("up2")
    shell.sendline("it")
    shell.expect_exact("GOT IT")


def test_what_is_left_running_can_write_but_cannot_read_the_keyboard(place, shell):
    place.write(
        "left", "trap '' HUP; cat > typed & until [ -e go ]; do sleep 0.05; done; seq 99999 && touch wrote"
    )
    shell.sendline("stockade run --name dev -c 'bash left < /dev/tty &'")
    shell.expect_exact(PROMPT)
    shell.sendline("touch go; echo secret$((1+1))")
    shell.expect_exact("secret2")
    until(lambda: place.has("wrote"))
    assert place.read("typed") == ""
