"""A webhook receiver on the loopback interface."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def data(self):
        return json.loads(self.body)["data"]

    @property
    def id(self):
        return self.headers["webhook-id"]


class Receiver:
    """Answers with each of `answers`, a status and headers, and then with 204."""

    def __init__(self, *answers, tls=None):
        self.answers, self.received = list(answers), []
        self.awake = threading.Event()
        self.awake.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                status, extra = receiver.answers.pop(0) if receiver.answers else (204, {})
                receiver.received.append(Received(self.path, headers, body))
                receiver.awake.wait()
                self.send_response(status)
                for header in extra.items():
                    self.send_header(*header)
                self.end_headers()

            do_GET = do_CONNECT = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()
