"""A package index on loopback, with one Python package and one npm package."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

WHEEL = "canary_extra-1-py3-none-any.whl"


def _wheel():
    files = {
        "canary_extra.py": "print('installed')\n",
        "canary_extra-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: canary_extra\nVersion: 1\n",
        "canary_extra-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "canary_extra-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


def _tarball():
    files = {
        "package.json": b'{"name": "canary-extra", "version": "1.0.0"}',
        "index.js": b"console.log('installed')\n",
    }
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


@contextmanager
def package_server():
    """Gives its `origin`, and the `downloads` of packages so far."""
    downloads = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            kind, data = pages.get(self.path.rstrip("/"), ("text/plain", b""))
            self.send_response(200 if data else 404)
            self.send_header("content-type", kind)
            self.send_header("content-length", len(data))
            self.send_header("cache-control", "max-age=600, public")
            self.end_headers()
            return data

        def do_GET(self):
            downloads.extend([self.path] if self.path.startswith("/files/") else [])
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        origin, tarball = f"http://127.0.0.1:{server.server_port}", _tarball()
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
        dist = {"tarball": f"{origin}/files/extra.tgz", "integrity": integrity}
        versions = {"1.0.0": {"name": "canary-extra", "version": "1.0.0", "dist": dist}}
        listing = {"name": "canary-extra", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        pages = {
            "/simple/canary-extra": ("text/html", f'<a href="/files/{WHEEL}">{WHEEL}</a>'.encode()),
            f"/files/{WHEEL}": ("application/octet-stream", _wheel()),
            "/canary-extra": ("application/json", json.dumps(listing).encode()),
            "/files/extra.tgz": ("application/octet-stream", tarball),
        }
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield SimpleNamespace(origin=origin, downloads=downloads)
        server.shutdown()
