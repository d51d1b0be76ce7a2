"""A web server on loopback, with the habits of real ones as switches."""

import base64
import hashlib
import http.server
import os
import threading
from urllib.parse import unquote, urlsplit


class Site(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        folder.mkdir()
        self.folder = folder
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://{self.host}"
        #: How it tells versions apart: "tag", "weak tag", "tag with ranges", "date", "present" or None.
        self.tells = "tag"
        self.heeds_conditions = True
        #: Whether it leads from a folder's name to the one with a slash.
        self.redirects = True
        #: By the start of a path, the status that it answers with.
        self.failures = {}
        #: What a request has to hold, in its query or as its login.
        self.secret = None
        #: The method, path and headers of every request.
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, *request):
        """A client may hang up once it has the headers."""

    def age(self, time=1e9):
        for path in self.folder.rglob("*"):
            os.utime(path, (time, time))


class _Handler(http.server.SimpleHTTPRequestHandler):
    def __init__(self, request, address, site):
        super().__init__(request, address, site, directory=site.folder)

    def log_message(self, *message):
        pass

    def do_GET(self):
        site, parts = self.server, urlsplit(self.path)
        name = unquote(parts.path)
        path = site.folder / name.lstrip("/")
        site.requests.append((self.command, name, self.headers))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if site.secret and site.secret not in login + parts.query:
            return self.send_error(403)
        if status := next((status for start, status in site.failures.items() if name.startswith(start)), None):
            return self.send_error(status)
        if path.is_file():
            return self._send(path)
        if not name.endswith("/") and not site.redirects:
            return self.send_error(404)
        return super().do_GET() if self.command == "GET" else super().do_HEAD()

    do_HEAD = do_GET

    def _send(self, path):
        site, content, asked = self.server, path.read_bytes(), self.headers
        tag, date = f'"{hashlib.sha256(content).hexdigest()}"', self.date_time_string(path.stat().st_mtime)
        now = self.date_time_string()
        told = {
            "tag": {"ETag": tag},
            "weak tag": {"ETag": f"W/{tag}"},
            "tag with ranges": {"Last-Modified": date} | ({"ETag": tag} if "Range" in asked else {}),
            "date": {"Last-Modified": date},
            "present": {"Last-Modified": now},
            None: {},
        }[site.tells]
        unmet = asked.get("If-Match", tag) != tag or asked.get("If-Unmodified-Since", date) != date
        if unmet and site.heeds_conditions:
            return self.send_error(412)
        if "Range" in asked:
            first, last = asked["Range"].removeprefix("bytes=").split("-")
            start, stop = int(first), min(int(last or len(content)) + 1, len(content))
            if start >= len(content):
                return self.send_error(416)
            told["Content-Range"], content = f"bytes {start}-{stop - 1}/{len(content)}", content[start:stop]
        self.send_response_only(206 if "Range" in asked else 200)
        told |= {"Date": now, "Content-Type": self.guess_type(path), "Content-Length": len(content)}
        for header in told.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(content * (self.command == "GET"))
