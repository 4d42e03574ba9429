"""Fixtures for the tests that run the sandbox end to end."""

import os
import shutil
import tempfile

import pytest

from support import isolation, servers
from support.place import Place

USERS = {"root": 0, "ordinary": os.getuid() or isolation.ORDINARY_UID}


@pytest.fixture(params=USERS)
def uid(request):
    if request.param == "root" and os.getuid():
        pytest.skip("needs root")
    return USERS[request.param]


@pytest.fixture
def make_place(uid):
    made = []

    def make(under):
        made.append(tempfile.mkdtemp(dir=under))
        return Place(made[-1], uid)

    yield make
    for folder in made:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def place(make_place):
    return make_place(isolation.root())


@pytest.fixture(params=["disk", "/tmp"])
def anywhere(request, make_place):
    """Under /tmp, the home and the neighbours of the project are seen through the private layer."""
    return make_place(isolation.root() if request.param == "disk" else request.param)


@pytest.fixture
def serve():
    started = []

    def start(address, handler, context=None):
        if isinstance(address, str) or address[0] != isolation.REMOTE:
            started.append(servers.serve(address, handler, context))
        elif isolation.has_remote():
            started.append(isolation.remotely(lambda: servers.serve(address, handler, context)))
        else:
            pytest.skip("needs root and iproute2")
        return started[-1]

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def web(place, serve):
    """A folder served as allowed.test and other.test, over HTTP and HTTPS."""

    class Web:
        folder = place.base / "www"
        ca = place.base / "ca.pem"

    place.write(Web.folder / "page", "content\n")
    Web.http = serve((isolation.REMOTE, 0), servers.files_in(Web.folder))
    Web.https = serve((isolation.REMOTE, 0), servers.files_in(Web.folder), servers.tls(Web.ca))
    return Web
