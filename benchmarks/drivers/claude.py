"""Stands in for Claude Code: for each command it calls the hook and the shell prefix of its `--settings`."""

import argparse
import json
import os
import shlex
import subprocess
from pathlib import Path

from lines import serve

parser = argparse.ArgumentParser()
parser.add_argument("--settings", type=Path, required=True)
settings = json.loads(parser.parse_known_args()[0].settings.read_text())
hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]
os.environ.update(settings["env"], CLAUDE_PROJECT_DIR=os.getcwd())


def call_bash(argv):
    command = shlex.join(argv)
    call = {
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "cwd": os.getcwd(),
    }
    judged = subprocess.run(
        [hook["command"], *hook["args"]], input=json.dumps(call).encode(), capture_output=True
    )
    if judged.returncode or json.loads(judged.stdout)["hookSpecificOutput"]["permissionDecision"] != "allow":
        return 1, b"", judged.stdout + judged.stderr
    script = f"true && eval {shlex.quote(command)} < /dev/null && pwd -P >| {os.environ['TMPDIR']}/claude-cwd"
    prefix = os.environ["CLAUDE_CODE_SHELL_PREFIX"]
    done = subprocess.run([prefix, script], stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, done.stdout, done.stderr


serve(call_bash)
