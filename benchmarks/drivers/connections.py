"""Holds many connections open, with a request on each as it opens and another once all are open.

Usage: connections.py HOST COUNT proxy|direct
"""

import base64
import collections
import http.client
import os
import sys
from urllib.parse import unquote, urlsplit


def connection(host, proxy):
    if not proxy.hostname:
        return http.client.HTTPConnection(host, timeout=10)
    login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password}").encode()).decode()
    tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port, timeout=10)
    tunnel.set_tunnel(host, 80, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {})
    return tunnel


def greet(link):
    link.request("GET", "/hello")
    link.auto_open = False  # A dropped connection is an error.
    return link.getresponse().read()


def main(host, count, route):
    proxy = urlsplit(os.environ.get("HTTPS_PROXY", "") if route == "proxy" else "")
    links = [connection(host, proxy) for _ in range(int(count))]
    print(collections.Counter(map(greet, links * 2)))


main(*sys.argv[1:])
