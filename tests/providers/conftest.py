from support.proxy import provider  # noqa: F401
