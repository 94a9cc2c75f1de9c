"""A real S3 server on loopback, and a proxy for it that logs responses and injects faults."""

import http.client
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from .sites import serving as serving

KEY, SECRET, BUCKET = "flatbatch", "only-for-tests", "data"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class S3:
    def __init__(self, port):
        self.port = port
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
            config=Config(proxies={}, retries={"max_attempts": 1}),
        )

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def upload(self, folder, prefix):
        def put(file):
            self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, filter(lambda file: file.is_file(), folder.rglob("*"))))
        return f"s3://{BUCKET}/{prefix}"


@contextmanager
def seaweedfs(folder):
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.{port}" for part in parts for port in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"),
        *(f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.raftHashicorp", "-master.electionTimeout=500ms", "-volume.max=40"),
        *("-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        s3, deadline = S3(ports["s3.port"]), time.monotonic() + 120
        while True:
            try:
                if not s3.client.list_buckets()["Buckets"]:
                    s3.client.create_bucket(Bucket=BUCKET)
                s3.put("ready", b"yes")
                break
            except (BotoCoreError, ClientError):
                alive = server.poll() is None and time.monotonic() < deadline
                assert alive, (folder / "log").read_text()[-3000:]
                time.sleep(0.2)
        yield s3
    finally:
        server.kill()
        server.wait()


class Proxy(BaseHTTPRequestHandler):
    """Passes requests to the server's ``port``, and records each in its ``log``.

    The server's ``fault(method, path)`` may return "drop", "503", "short", "stall" or "slow".
    """

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        fault = self.server.fault(self.command, self.path)
        self.close_connection = fault not in (None, "slow")
        if fault == "503":
            self.send_error(503)
        if fault in ("drop", "503"):
            return
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.port)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        response = upstream.getresponse()
        body = response.read()
        upstream.close()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, value)
        length = len(body) if self.command == "GET" else response.getheader("Content-Length", 0)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        body = body[: len(body) // 2] if self.close_connection else body
        self.server.log.append((self.command, self.path, len(body)))
        piece = 1 << 16 if fault == "slow" else len(body) + 1
        for start in range(0, len(body), piece):
            self.wfile.write(body[start : start + piece])
            time.sleep(0.02 if fault == "slow" else 0)
        if fault == "stall":
            self.rfile.read(1)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
