"""Throughput and connections, against curl with no sandbox."""

import sys

from contenders import Policy
from isolation import ALLOWED
from race import Job
from runners import DRIVERS


def curl(route, *args):
    return ["curl", "-fsS", "--http1.1", *["--noproxy", "*"] * (route == "direct"), *args]


def job(place, name, route, argv, rounds=3):
    return Job(f"{name}, {route}", Policy(place.project("empty"), route=route), argv, rounds)


def gibibyte(place, route, scheme="http"):
    # Trusting only the server's own authority proves that no one inspected.
    trust = [] if route == "inspected" else ["--cacert", place.authority]
    argv = curl(route, *trust, "-o", "/dev/null", "-w", "%{size_download}", f"{scheme}://{ALLOWED}/gib")
    return job(place, f"1 GiB over {scheme.upper()}", route, argv)


def connections(place, route):
    """Tunnelled, as HTTPS is: otherwise curl could keep one connection to the proxy for all of them."""
    argv = curl(route, "--proxytunnel", "-w", "%{num_connects}", f"http://{ALLOWED}/close?[1-1000]")
    return job(place, "1,000 new connections", route, argv, 5)


def concurrent(place, route):
    argv = [sys.executable, DRIVERS / "connections.py", ALLOWED, "2000", route]
    return job(place, "2,000 concurrent connections", route, argv, 1)


def rows(race):
    place = race.place
    for route in ("proxy", "direct"):
        yield race.time(gibibyte(place, route))
        yield race.time(gibibyte(place, route, "https"))
        yield race.time(connections(place, route))
        yield race.time(concurrent(place, route))
    yield race.time(gibibyte(place, "inspected", "https"))
