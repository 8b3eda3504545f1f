from support.proxy import provider, start  # noqa: F401
