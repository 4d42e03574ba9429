"""The variables that Stockade sets in a command's environment."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.policy.network import NetworkPolicy
    from stockade.policy.scratch import Cache


def adjust_environment(
    env: dict[str, str],
    network: NetworkPolicy,
    tmpdir: str,
    proxy_port: int,
    redirects: list[tuple[Cache, str]],
) -> None:
    http = f"http://127.0.0.1:{network.http_proxy_port or proxy_port}"
    socks = f"socks5h://127.0.0.1:{network.socks_proxy_port or proxy_port}"
    proxies = {
        "HTTP_PROXY": http,
        "HTTPS_PROXY": http,
        "NO_PROXY": "localhost,127.0.0.1,::1",
        "FTP_PROXY": socks,
    }
    # Python's httpx fails on a SOCKS address here unless an extra is installed, even if it is never used.
    proxies["ALL_PROXY"] = socks if network.socks_proxy_port else http
    for name, value in proxies.items():
        env[name] = env[name.lower()] = value
    env["SOCKS_PROXY"] = socks
    env["TMPDIR"] = tmpdir
    env["STOCKADE"] = "1"
    env.setdefault("UV_LINK_MODE", "copy")  # A cache is its own mount, so uv would warn on each install.
    for cache, folder in redirects:
        env[cache.variable] = cache.redirect(folder, env)
