"""Runs commands through a Python library: the one given, or else each that arrives on standard input.

Usage: library.py CONTENDER CONFIG [COMMAND...]

It imports only the library in use, because its start is timed.
"""

import json
import os
import sys


def like_subprocess(function, stdin):
    def run(argv):
        done = function(argv, stdin=stdin, capture_output=True)
        return done.returncode, done.stdout, done.stderr

    return run


def bare(_config):
    import subprocess

    return like_subprocess(subprocess.run, subprocess.DEVNULL)


def stockade(settings):
    import atexit
    import subprocess

    from stockade import Sandbox

    box = Sandbox(settings=settings)
    atexit.register(box.close)
    return like_subprocess(box.run, subprocess.DEVNULL)


def sandlock(config):
    from sandlock import Sandbox

    inspection = {}
    if config["inspect"]:
        bundle = "/etc/ssl/certs/ca-certificates.crt"
        rules = [f"* {config['host']}/*"]
        inspection = {"http_allow": rules, "http_inject_ca": [bundle], "env": {"CURL_CA_BUNDLE": bundle}}
    box = Sandbox(
        fs_readable=config["read"],
        fs_writable=[*config["write"], "/dev/null"],
        net_allow=[f"{config['host']}:{port}" for port in (80, 443) if config["host"]],
        cwd=os.getcwd(),
        **inspection,
    )

    def run(argv):
        done = box.run(argv)
        return done.exit_code, done.stdout, done.stderr or (done.error or "").encode()

    return run


def nono(config):
    from nono_py import AccessMode, CapabilitySet, ProxyConfig, RouteConfig, sandboxed_exec, start_proxy

    rights = CapabilitySet()
    for key, mode in (("read", AccessMode.READ), ("write", AccessMode.READ_WRITE)):
        for path in config[key]:
            rights.allow_path(path, mode)
    rights.allow_file("/dev/null", AccessMode.READ_WRITE)
    proxy, env = None, list(os.environ.items())
    if config["host"]:
        inspection = {}
        if config["inspect"]:  # It inspects the hosts of routes that have rules.
            upstream, authority = f"https://{config['host']}", os.environ["SSL_CERT_FILE"]
            route = RouteConfig("bench", upstream, endpoint_rules=[("GET", "/**")], tls_ca=authority)
            inspection = {"routes": [route], "intercept_ca_dir": os.environ["TMPDIR"]}
        proxy = start_proxy(ProxyConfig(allowed_hosts=[config["host"]], max_connections=4096, **inspection))
        rights.proxy_only(proxy)
        env = list((os.environ | dict(proxy.sandbox_env())).items())
    else:
        rights.block_network()

    def run(argv, _kept_alive=proxy):
        done = sandboxed_exec(rights, argv, cwd=os.getcwd(), env=env)
        return done.exit_code, done.stdout, done.stderr

    return run


def main(name, config, *argv):
    run = {"bare": bare, "Stockade": stockade, "sandlock": sandlock, "nono-py": nono}[name](
        json.loads(config)
    )
    if not argv:
        from lines import serve

        return serve(run)
    status, output, errors = run(list(argv))
    sys.stdout.buffer.write(output)
    sys.stderr.buffer.write(errors)
    return status


sys.exit(main(*sys.argv[1:]))
