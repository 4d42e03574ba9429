"""A whole agent: python agent_loop.py MODEL TASK. Needs the anthropic extra, and ANTHROPIC_API_KEY."""

import subprocess
import sys

from anthropic import Anthropic

from stockade import Permissions, Sandbox

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"name": "Bash", "description": "Run a command in a sandbox", "input_schema": SCHEMA}]
SETTINGS = {"sandbox": {"autoAllowBashIfSandboxed": True}, "permissions": {"deny": ["Bash(git push *)"]}}
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def bash(command):
    answer = permissions.check("Bash", {"command": command})
    if not answer.allowed:
        return f"Refused: {answer.reason}"
    try:
        done = box.run(["bash", "-c", command], timeout=120, errors="replace", **PIPES)
    except subprocess.TimeoutExpired:
        return "Timed out"
    refusals = [f"Refused to {each.kind} {each.target}: {each.reason}" for each in done.denials]
    return "\n".join([done.stdout[-30_000:], f"Exit status {done.returncode}", *refusals])


model, task = sys.argv[1:] if len(sys.argv) == 3 else sys.exit(__doc__)
permissions = Permissions(settings=SETTINGS, sandbox=True, interactive=False)
messages = [{"role": "user", "content": task}]
with Sandbox(settings=SETTINGS) as box, Anthropic() as client:
    while messages[-1]["content"]:
        reply = client.messages.create(model=model, max_tokens=8192, tools=TOOLS, messages=messages)
        outputs = {use.id: bash(use.input["command"]) for use in reply.content if use.type == "tool_use"}
        results = [{"type": "tool_result", "tool_use_id": id, "content": out} for id, out in outputs.items()]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print("".join(block.text for block in reply.content if block.type == "text"))
