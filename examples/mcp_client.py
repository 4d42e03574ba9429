"""Call `stockade mcp` with the MCP SDK's client, and time each tool beside a bare subprocess.

Usage: python examples/mcp_client.py
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from mcp import Client, StdioServerParameters

CALLS = {
    "bash": {"command": "true"},
    "write": {"file_path": "notes", "content": "a line of text\n" * 200 + "end"},
    "edit": {"file_path": "notes", "old_string": "end", "new_string": "end."},
    "read": {"file_path": "notes"},
}


async def measure(name, work, rounds=200):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        await work()
        times.append(time.perf_counter() - start)
    print(f"{name:16} {statistics.median(times) * 1000:5.1f} ms")


async def bare():
    subprocess.run(["bash", "-c", "true"], stdin=subprocess.DEVNULL, capture_output=True, check=True)


async def call(client, name):
    result = await client.call_tool(name, CALLS[name])
    if result.is_error:
        sys.exit(result.content[0].text)


async def main(project):
    stockade = os.path.join(os.path.dirname(sys.executable), "stockade")
    server = StdioServerParameters(command=stockade, args=["mcp", "--mode", "acceptEdits"], cwd=project)
    start = time.perf_counter()
    async with Client(server) as client:
        print(f"{'start':16} {(time.perf_counter() - start) * 1000:5.0f} ms")
        await measure("bare subprocess", bare)
        await measure("protocol alone", partial(client.call_tool, "read", {}))  # Refused at once.
        for name in CALLS:
            await measure(name, partial(call, client, name))


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder))
