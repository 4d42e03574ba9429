import compileall
import sys


def pytest_addoption(parser):
    parser.addoption(
        "--hosts",
        default="usual",
        help="simulated hosts to run the sandbox's tests on: usual, all, names from tests/support/hosts.py "
        "joined by commas, or native for this host as it is",
    )
    parser.addoption(
        "--full-size", action="store_true", help="run tests/stress at full size, which takes minutes"
    )


def pytest_configure(config):
    # The sandboxes that the tests start write no bytecode, so each would compile what it imports.
    compileall.compile_dir(config.rootpath / "src", quiet=2)
    config.addinivalue_line(
        "markers", "modes(*names): the behaviour differs in other modes; see docs/hosts.md"
    )
    if sys.platform == "linux" and not hasattr(config, "workerinput"):  # Workers inherit the namespaces.
        from support import isolation

        isolation.enter()
        config.add_cleanup(isolation.clean_up)
