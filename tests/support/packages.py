"""Tiny packages on a mock registry, and projects that depend on them, for each package manager."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path

from support import servers
from support.place import PYTHON, need

NO_PROXIES = "unset $(compgen -e | grep -i '_proxy$'); "


class Cacheable(servers.Files):
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()


def _zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def _tar(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


class Manager:
    """`publish` a package, then `project` makes a folder whose `script` installs it and prints its name."""

    programs = ()
    scheme = "https"
    offline = "--offline"

    def __init__(self, place, url, folder, ca):
        self.place, self.url, self.folder = place, url, folder
        place.env |= self.environment(str(ca))
        place.env["PATH"] = ":".join([*self.path(), place.env["PATH"]])

    def path(self):
        return [str(Path(need(program)).parent) for program in self.programs]

    def environment(self, ca):
        """What points the tool at the mock and stops it from retrying. Nothing here moves a cache."""
        return {}

    def put(self, path, content):
        target = self.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)

    def project(self, name, under, offline=False):
        """Write a project in a new folder, and return the shell lines that build and run it."""
        for path, text in self.files(name).items():
            self.place.write(under / name / path, text)
        return f"cd {under / name}; " + self.script(name, self.offline if offline else "")

    def files(self, name):
        return {"README": ""}


class Pip(Manager):
    offline = ""

    def environment(self, ca):
        return {
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_INDEX_URL": f"{self.url}/simple",
            "PIP_CERT": ca,
            "PIP_RETRIES": "0",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    def wheel(self, name):
        return f"{name}-1.0-py3-none-any.whl"

    def publish(self, name):
        info = f"{name}-1.0.dist-info"
        files = {
            f"{name}.py": f"NAME = {name!r}\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        self.put(self.wheel(name), _zip(files))
        self.put(f"simple/{name}/index.html", f'<!DOCTYPE html><a href="/{self.wheel(name)}">1.0</a>')

    def script(self, name, flags):
        return f"{self.install(name, flags)} --target . >&2; {PYTHON} -c 'import {name}; print({name}.NAME)'"

    def install(self, name, flags):
        # By address, because pip asks the index afresh every time and caches only the download.
        return f"{PYTHON} -m pip install {self.url}/{self.wheel(name)}"


class Uv(Pip):
    programs = ("uv",)
    offline = "--offline"

    def environment(self, ca):
        return {"UV_DEFAULT_INDEX": f"{self.url}/simple", "SSL_CERT_FILE": ca, "UV_HTTP_RETRIES": "0"}

    def install(self, name, flags):
        return f"uv pip install --python {PYTHON} {flags} {name}"


class Npm(Manager):
    programs = ("npm", "node")

    def environment(self, ca):
        return {"npm_config_registry": self.url, "npm_config_cafile": ca, "npm_config_fetch_retries": "0"}

    def publish(self, name):
        manifest = {"name": name, "version": "1.0.0"}
        source = f"module.exports = {name!r};"
        content = _tar({"package/package.json": json.dumps(manifest), "package/index.js": source})
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        manifest["dist"] = {"tarball": f"{self.url}/{name}.tgz", "integrity": f"sha512-{digest}"}
        listing = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": manifest},
            "time": {"1.0.0": "2020-01-01T00:00:00Z"},
        }
        self.put(f"{name}.tgz", content)
        self.put(name, json.dumps(listing))

    def files(self, name):
        return {
            "package.json": {"dependencies": {name: "1.0.0"}},
            ".npmrc": f"registry={self.url}\n",
        }

    def script(self, name, flags):
        return f"{self.programs[0]} install {flags} >&2; node -p 'require(\"{name}\")'"


class Pnpm(Npm):
    programs = ("pnpm", "node")

    def environment(self, ca):
        return super().environment(ca) | {"pnpm_config_fetch_retries": "0", "NODE_EXTRA_CA_CERTS": ca}


class Cargo(Manager):
    scheme = "http"

    def path(self):
        """The toolchain itself: rustup's stand-ins would look for it in the scratch home."""
        need("cargo", "cc")
        return [subprocess.check_output([need("rustc"), "--print", "sysroot"], text=True).strip() + "/bin"]

    def environment(self, ca):
        return {"CARGO_REGISTRIES_MOCK_INDEX": f"sparse+{self.url}/", "CARGO_NET_RETRY": "0"}

    def manifest(self, name):
        return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'

    def publish(self, name):
        source = f'pub const NAME: &str = "{name}";'
        content = _tar({f"{name}-1.0.0/Cargo.toml": self.manifest(name), f"{name}-1.0.0/src/lib.rs": source})
        digest = hashlib.sha256(content).hexdigest()
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
        self.put("config.json", json.dumps({"dl": self.url + "/{crate}.crate"}))
        self.put(f"{name[:2]}/{name[2:4]}/{name}", json.dumps(entry))
        self.put(f"{name}.crate", content)

    def files(self, name):
        dependency = f'[dependencies]\n{name} = {{ version = "1", registry = "mock" }}\n'
        return {
            "Cargo.toml": self.manifest("app") + dependency,
            "src/main.rs": f'fn main() {{ println!("{{}}", {name}::NAME); }}',
        }

    def script(self, name, flags):
        return f"cargo run {flags}"


class Go(Manager):
    programs = ("go",)
    offline = "GOPROXY=off"

    def environment(self, ca):
        return {"GOPROXY": self.url, "GOSUMDB": "off", "SSL_CERT_FILE": ca}

    def publish(self, name):
        module = f"example.test/{name}"
        files = {"go.mod": f"module {module}\n", "name.go": f'package {name}\nconst Name = "{name}"\n'}
        self.put(f"{module}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
        self.put(f"{module}/@v/v1.0.0.mod", files["go.mod"])
        self.put(f"{module}/@v/v1.0.0.zip", _zip({f"{module}@v1.0.0/{k}": v for k, v in files.items()}))

    def files(self, name):
        return {
            "go.mod": f"module app\ngo 1.19\nrequire example.test/{name} v1.0.0\n",
            "main.go": f'package main\nimport "example.test/{name}"\nfunc main() {{ println({name}.Name) }}\n',
        }

    def script(self, name, flags):
        return f"{flags} go build -mod=mod; ./app 2>&1"


class Maven(Manager):
    """The package is a parent POM, which Maven fetches without needing any plugin."""

    programs = ("mvn", "java")
    scheme = "http"

    def coordinates(self, name):
        return f"<groupId>mock</groupId><artifactId>{name}</artifactId><version>1</version>"

    def pom(self, body):
        return f"<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>{body}</project>"

    def publish(self, name):
        pom = self.pom(f"{self.coordinates(name)}<properties><inherited>{name}</inherited></properties>")
        self.put(f"mock/{name}/1/{name}-1.pom", pom)
        self.put(f"mock/{name}/1/{name}-1.pom.sha1", hashlib.sha1(pom.encode()).hexdigest())

    def files(self, name):
        parent = f"<parent>{self.coordinates(name)}<relativePath/></parent>"
        mirror = f"<mirror><id>mock</id><mirrorOf>central</mirrorOf><url>{self.url}</url></mirror>"
        return {
            "pom.xml": self.pom(parent + "<artifactId>app</artifactId><name>${inherited}</name>"),
            "settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>",
        }

    def script(self, name, flags):
        build = f"mvn -B -s settings.xml {flags} validate >log || {{ cat log >&2; false; }}"
        return rf"{NO_PROXIES}{build}; sed -n 's/.*Building \(\w*\).*/\1/p' log"


MANAGERS = {each.__name__.lower(): each for each in (Pip, Uv, Npm, Pnpm, Cargo, Go, Maven)}
