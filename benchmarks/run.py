"""Measures Stockade, the bare job and the peers in turns, and prints Markdown tables."""

import argparse
import dataclasses
import importlib.util
import json
import os
import platform
import shutil
import sys
import time
from pathlib import Path

import report
from contenders import PEERS, Stockade
from groups import GROUPS
from place import scratch
from race import Race
from runners import Failed

MAIN_TABLE = "Against the peers"
TOOLS = ("curl", "git", "ip", "mount", "nginx", "nsenter", "openssl", "tar")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all")
    parser.add_argument("--rounds", type=int, metavar="N", help="at most this many rounds of each job")
    parser.add_argument(
        "--seconds",
        type=float,
        default=2,
        metavar="S",
        help="a contender leaves a job after this long in it (2)",
    )
    parser.add_argument("--no-peers", action="store_true", help="measure only Stockade and the bare job")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every sample")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the main table, as .png or .svg")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    if args.seconds <= 0 or (args.rounds is not None and args.rounds < 1):
        parser.error("--rounds and --seconds must be positive")
    if args.chart and not importlib.util.find_spec("matplotlib"):
        parser.error("--chart needs matplotlib")
    args.groups = {name: group for name, group in GROUPS.items() if name in args.groups} or GROUPS
    if absent := [tool for tool in (*TOOLS, *["npm"] * ("install" in args.groups)) if not shutil.which(tool)]:
        parser.error(f"not on PATH: {', '.join(absent)}")
    return args


def machine():
    cores = len(os.sched_getaffinity(0))
    return (
        f"{cores} {platform.machine()} cores, Linux {platform.release()}, Python {platform.python_version()}"
    )


def measure(args, place):
    """Prints the tables. Returns what was measured on what, and their rows."""
    peers = [] if args.no_peers else [peer(place) for peer in PEERS]
    absent = {peer.name: why for peer in peers if (why := peer.missing())}
    sandboxes = [Stockade(place), *(peer for peer in peers if peer.name not in absent)]
    about = f"{', '.join(f'{each.name} {each.version()}' for each in sandboxes)}; {machine()}"
    print(about, *(f"{name} is absent: {why}" for name, why in absent.items()), sep="\n", flush=True)
    race, tables = Race(place, sandboxes, args.rounds, args.seconds), {}
    start = time.monotonic()
    try:
        for group in args.groups.values():
            for row in group.rows(race):
                print(f"{time.monotonic() - start:4.0f} s  {row.name}", file=sys.stderr)
                tables.setdefault(getattr(group, "TABLE", MAIN_TABLE), []).append(row)
    finally:  # A run that is interrupted still shows what it has.
        for title, rows in tables.items():
            print(f"\n{report.table(title, rows)}", flush=True)
    return about, tables


def main():
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    args = arguments()
    with scratch() as place:
        for group in args.groups.values():
            if hasattr(group, "download"):
                group.download(place)
        with place.offline():
            about, tables = measure(args, place)
            if args.json:
                saved = {"about": about, "tables": tables}
                args.json.write_text(json.dumps(saved, default=dataclasses.asdict) + "\n")
            if args.chart and MAIN_TABLE in tables:
                import chart

                chart.draw(tables[MAIN_TABLE], about, args.chart)


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
