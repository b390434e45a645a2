"""An S3-compatible server of the tests' own, moto's, in its own process on loopback."""

import logging
import secrets
import subprocess
import sys

import httpx

from tests.ports import free_port


class Bucket:
    url = "s3://riskline/state"

    def __init__(self):
        port = free_port()
        endpoint = f"http://127.0.0.1:{port}"
        # Without credentials a client would ask a cloud's metadata address for some.
        self.environment = {
            "AWS_ENDPOINT": endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(8),
        }
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.start()
        httpx.put(f"{endpoint}/riskline", trust_env=False, timeout=180).raise_for_status()

    def start(self):
        self._tell(b"start\n")

    def stop(self):
        """Close the port, and keep the files."""
        self._tell(b"stop\n")

    def remove(self):
        self._process.communicate()

    def _tell(self, command):
        self._process.stdin.write(command)
        assert self._process.stdout.readline() == command


def _serve(port):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = None
    for command in sys.stdin:
        if command == "start\n":
            server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
            server.start()
        else:
            server.stop()
        print(command, end="", flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
