"""The drivers' protocol: an argument list comes in on each line, and its time and result go out."""

import json
import sys
import time


def serve(run):
    for line in sys.stdin:
        argv = json.loads(line)
        start = time.perf_counter()
        status, *streams = run(argv)
        seconds = time.perf_counter() - start
        print(json.dumps([seconds, status, *(each.decode(errors="replace") for each in streams)]), flush=True)
