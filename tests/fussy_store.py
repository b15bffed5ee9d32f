"""A front for the test's own S3 server, which behaves as other stores do. It also acts as a proxy."""

import http.client
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Request:
    method: str
    path: str
    headers: Message

    @property
    def client(self):
        agent = self.headers["User-Agent"].lower()
        return "boto3" if "boto" in agent else "arrow" if "aws-sdk-cpp" in agent else "delta-rs"


@contextmanager
def in_front_of(seaweed, refusal=lambda request: None):
    """`refusal(request)` may give a status and an error code. Yields the address, and the requests seen."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
            seen.append(request := Request(self.command, path, self.headers))
            if refused := refusal(request):
                status, content = refused[0], f"<Error><Code>{refused[1]}</Code></Error>".encode()
                headers = {"Content-Length": str(len(content))}
            else:
                store = http.client.HTTPConnection(urlsplit(seaweed.endpoint).netloc)
                store.request(self.command, path, body, dict(self.headers))
                answer = store.getresponse()
                status, content, headers = answer.status, answer.read(), dict(answer.headers)
                store.close()
                if headers.pop("Transfer-Encoding", None):
                    headers["Content-Length"] = str(len(content))
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
