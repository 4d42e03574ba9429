from support.fixtures import anywhere, make_place, place, serve, uid, web  # noqa: F401
