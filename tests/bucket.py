"""An S3 server on loopback, which notes each request and can be made to fail."""

import logging
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

from werkzeug.serving import make_server

SECRET = "the-secret-key"


def variables(port):
    """botocore would otherwise also ask the machine's metadata address for credentials."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "the-key-id",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class Bucket:
    def __init__(self, server):
        self.server = server
        self.name = f"b{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        server.client.create_bucket(Bucket=self.name)

    def put(self, key, contents):
        data = contents.read_bytes() if isinstance(contents, Path) else contents
        self.server.client.put_object(Bucket=self.name, Key=key, Body=data)

    def delete(self, key):
        self.server.client.delete_object(Bucket=self.name, Key=key)

    def reads(self):
        """The key and the range of each object that was fetched since this was last called."""
        requests, self.server.requests = self.server.requests, []
        prefix = f"/{self.name}/"
        return [
            (path.removeprefix(prefix), part) for method, path, part in requests if method == "GET" and prefix in path
        ]


class S3Server:
    def __init__(self, port):
        import boto3
        from moto.moto_server.werkzeug_app import create_backend_app

        self.requests = []
        self.refuses = lambda environ: False
        self._answer = create_backend_app("s3")
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")

    def __call__(self, environ, start_response):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"], environ.get("HTTP_RANGE")))
        if self.refuses(environ):
            start_response("403 Forbidden", [("Content-Type", "application/xml")])
            error = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
            return [] if environ["REQUEST_METHOD"] == "HEAD" else [error]
        return self._answer(environ, start_response)


@contextmanager
def s3_server(port):
    """The `variables` must be set."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = S3Server(port)
    server = make_server("127.0.0.1", port, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield app
    server.shutdown()
