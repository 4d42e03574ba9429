"""Auto-allow, exclusions, the retry, and bypass mode for root."""

import os
import sys

import pytest

from stockade import ConfinementError, SettingsError

SANDBOX = {
    "enabled": True,
    "autoAllowBashIfSandboxed": True,
    "excludedCommands": ["docker *", "git *", "sudo *"],
}
RETRY = {"command": "make", "dangerouslyDisableSandbox": True}


def decide(desk, command, sandbox=None, **permissions):
    settings = {"sandbox": SANDBOX | (sandbox or {}), "permissions": permissions}
    decision = desk.load(settings).check(
        "Bash", {"command": command} if isinstance(command, str) else command
    )
    return decision.decision, decision.sandboxed


def test_auto_allow_covers_expansions_but_not_restrictions(desk):
    assert decide(desk, "echo $USER", deny=["Bash(curl *)"]) == ("allow", True)
    assert decide(desk, "echo $USER", deny=["Bash(echo *)"]) == ("deny", True)
    assert decide(desk, "cat $A", deny=["Read(.env)"]) == ("allow", True)
    assert decide(desk, "cat $A", {"filesystem": {"disabled": True}}, deny=["Read(.env)"]) == ("ask", True)
    assert decide(desk, "cat .env", deny=["Read(.env)"]) == ("deny", True)
    assert decide(desk, "$A x", deny=["Bash(curl *)"]) == ("ask", True)
    assert decide(desk, "echo a > .git/config") == ("ask", True)
    assert decide(desk, "make &&") == ("ask", True)


@pytest.mark.parametrize(
    "command",
    ["docker build .", "docker a && git fetch | docker b", "timeout 5 docker a 2>&1", "git clone a b"],
)
def test_a_line_leaves_when_every_part_is_excluded(desk, command):
    assert decide(desk, command) == ("ask", False)
    assert decide(desk, command, allow=["Bash"]) == ("allow", False)
    assert decide(desk, command, allow=["Bash"], ask=["Bash(docker *)", "Bash(git *)"]) == ("ask", False)


@pytest.mark.parametrize(
    "command",
    [
        "touch ~/a; docker ps", "docker ps | sh", "sudo docker ps", "cd a && docker ps", "docker run $(a)", "docker run `docker a`", "(docker ps)",
        "if docker ps; then docker a; fi", "docker ps > a", "docker ps >/dev/null", "docker a <<E\nE", "$A ps", "xargs docker", "./docker ps",
        "LD_PRELOAD=a docker ps", "PATH=a; docker ps", "git clone a /tmp/b", "git init ~/a", "git worktree add ../a", "docker ps &&", "",
        "docker a\n\\touch b",
    ],
)  # fmt: skip
def test_anything_more_keeps_it_inside(desk, command):
    assert decide(desk, command)[1]


def test_the_retry_needs_a_person(desk):
    assert decide(desk, RETRY, allow=["Bash"]) == ("ask", False)
    assert decide(desk, RETRY | {"command": "ls"}, defaultMode="bypassPermissions") == ("ask", False)
    assert decide(desk, RETRY, {"allowUnsandboxedCommands": False}) == ("allow", True)
    assert desk.load({"sandbox": SANDBOX}, interactive=False).check("Bash", RETRY).decision == "deny"


def test_an_untrusted_repository_cannot_claim_a_sandbox(desk):
    desk.settings("user", {"sandbox": {"autoAllowBashIfSandboxed": True}})
    desk.settings("project", {"sandbox": {"enabled": True}})
    decisions = [
        desk.load(**options).check("Bash", {"command": "make"}).decision
        for options in ({}, {"trust": True}, {"sandbox": True})
    ]
    assert decisions == ["ask", "allow", "allow"]


def test_root_starts_in_bypass_only_when_confined(desk, monkeypatch):
    permissions = desk.rules("bypassPermissions")
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    permissions.require_startable()
    with pytest.raises(SettingsError, match="disabled"):
        desk.rules("bypassPermissions", disableBypassPermissionsMode="disable").require_startable()
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("STOCKADE", "1")
    monkeypatch.setenv("IS_SANDBOX", "1")
    with pytest.raises(ConfinementError, match="root"):
        permissions.require_startable()
    permissions.require_startable("default")
    permissions.require_startable(confined=True)


@pytest.mark.skipif(sys.platform != "linux", reason="asks the Linux kernel")
def test_the_kernel_vouches_for_a_real_sandbox(desk):
    source = "from stockade.permissions.launch import is_confined; print(is_confined())"
    assert desk.python(source) == "True\n"
    assert desk.call([sys.executable, "-c", source], env={"STOCKADE": "1"}).stdout == "False\n"
