from support import isolation


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the controller's namespaces.
        isolation.enter()
        config.add_cleanup(isolation.clean_up)
