"""An S3 server on loopback, behind a relay that can drop its connections."""

import contextlib
import socket
import socketserver
import threading
import uuid

from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port = port
        self.reset()

    def reset(self):
        #: The first line of every request.
        self.requests = []
        #: For the next answers, the share of their bytes that gets through before the connection drops.
        self.drops = []
        #: If set, downloads wait until this many are under way.
        self.barrier = None


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", relay.port)) as server:
            request = b""
            while b"\r\n\r\n" not in request:
                piece = self.request.recv(65536)
                if not piece:
                    return
                request += piece
            relay.requests.append(request.partition(b"\r\n")[0].decode())
            if relay.barrier:
                relay.barrier.wait(30)
            server.sendall(request)
            # moto's server closes the connection after each answer.
            answer = b"".join(iter(lambda: server.recv(65536), b""))
            with contextlib.suppress(IndexError):
                answer = answer[: int(len(answer) * relay.drops.pop())]
            self.request.sendall(answer)


class Bucket:
    """Filled inside the server, which is much quicker than uploading."""

    def __init__(self):
        self.name = uuid.uuid4().hex
        self.url = f"s3://{self.name}"
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._backend.create_bucket(self.name, "us-east-1")

    def put(self, key, content):
        self._backend.put_object(self.name, key, content)

    def delete(self, key):
        self._backend.delete_object(self.name, key)

    def put_tree(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{prefix}"


@contextlib.contextmanager
def serving():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with Relay(server.get_host_and_port()[1]) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
            server.stop()
