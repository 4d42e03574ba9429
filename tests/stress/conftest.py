import pytest
from support.fixtures import dev, generate_tests, host, make_place, place, serve, uid, web  # noqa: F401


def pytest_generate_tests(metafunc):
    generate_tests(metafunc, ("linux-ordinary", "docker-abi6-ordinary"))


@pytest.fixture
def size(request):
    """The first number in an ordinary run, and the second with --full-size."""
    return lambda usual, full: full if request.config.getoption("--full-size") else usual
