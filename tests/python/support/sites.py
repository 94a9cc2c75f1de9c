"""Stand-ins on loopback for web servers, S3 and Azure, whose every answer a test decides."""

import hashlib
import io
import os
import re
import tarfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import pytest

ABSENT = 404, {}, b""
DATE = "Wed, 01 Jan 2025 00:00:00 GMT"
CLOUDS = ("AWS_", "S3_", "AZURE_", "GOOGLE_", "HF_", "HUGGING_FACE_", "SERVICE_ACCOUNT", "XDG_")


def labelled_tar(label, records=3, padding=b""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for record in range(records):
            for ending, content in {"cls": str(label).encode(), "bin": padding}.items():
                member = tarfile.TarInfo(f"{record}.{ending}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


def found(content):
    return 200, {"ETag": etag(content), "Last-Modified": DATE}, content


@contextmanager
def serving(handler, tls=None):
    """Serves on a free port of loopback. The server's ``url`` says where."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.handle_error = lambda *_: None
    server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Site(BaseHTTPRequestHandler):
    """Sends what the server's ``answer(request)`` gives: a status, headers and a body.

    A header of ``None`` is left out. The server's ``rate`` is each connection's bytes a second.
    """

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.timeout = self.server.idle_timeout
        super().setup()

    def do_GET(self):
        server = self.server
        with server.lock:
            server.log.append(Logged(self))
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        try:
            self.reply(*server.answer(self))
        finally:
            with server.lock:
                server.busy -= 1

    do_HEAD = do_PUT = do_GET

    def reply(self, status, headers, body):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and status == 200 and self.server.longest_range:
            start = int(wanted[1])
            end = min(int(wanted[2]) + 1, len(body), start + self.server.longest_range)
            headers = {**headers, "Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}
            status, body = (206, body[start:end]) if start < end else (416, b"")
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        body = b"" if self.command == "HEAD" else body[: getattr(self, "cut_at", None)]
        self.close_connection |= hasattr(self, "cut_at")
        for start in range(0, len(body), 1 << 16):
            self.wfile.write(piece := body[start : start + (1 << 16)])
            time.sleep(len(piece) / self.server.rate if self.server.rate else 0)

    def log_message(self, *_):
        pass


class Logged:
    def __init__(self, request):
        self.method, self.path, self.headers = request.command, request.path, request.headers
        self.port = request.client_address[1]


@pytest.fixture
def site(monkeypatch, tmp_path):
    """Starts servers. No setting of the machine is left, and a search for one ends on loopback."""
    for name in list(os.environ):
        if name.upper().startswith(CLOUDS) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    with ExitStack() as servers:

        def start(answer, rate=None, longest_range=1 << 60, idle_timeout=None, tls=None):
            server = servers.enter_context(serving(Site, tls))
            server.answer, server.rate, server.longest_range = answer, rate, longest_range
            server.idle_timeout, server.lock = idle_timeout, threading.Lock()
            server.log, server.busy, server.most_busy = [], 0, 0
            return server

        nothing = start(lambda _: ABSENT).url
        for name in (
            "AWS_METADATA_ENDPOINT",
            "AWS_ENDPOINT_URL",
            "IDENTITY_ENDPOINT",
            "HF_ENDPOINT",
        ):
            monkeypatch.setenv(name, nothing)
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
            monkeypatch.setenv(name, nothing.removeprefix("http://"))
        yield start


@pytest.fixture
def bucket(site, monkeypatch):
    """Starts the server of ``s3://b``, by default with keys for it in the environment."""

    def start(answer, keys=True, **options):
        server = site(s3_of(answer) if isinstance(answer, dict) else answer, **options)
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        if keys:
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        return server

    return start


def files_of(files):
    """A web server's answers, for files by their path."""
    return lambda request: (
        found(files[path]) if (path := urlsplit(request.path).path[1:]) in files else ABSENT
    )


def _page(objects, query, token, size):
    """One page of keys and folders, and the token of the next."""
    prefix, entries = query.get("prefix", ""), set()
    for key in (key for key in objects if key.startswith(prefix)):
        folder, slash, _ = key[len(prefix) :].partition("/")
        is_folder = bool(slash) and "delimiter" in query
        entries.add((prefix + folder + slash if is_folder else key, is_folder))
    start = int(query.get(token, 0))
    following = start + size if start + size < len(entries) else ""
    return sorted(entries)[start : start + size], following


def s3_of(objects, page_size=1000):
    """The answers of a bucket ``b`` of S3's or Google's."""

    def entry(key, is_folder):
        if is_folder:
            return f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
        size, tag = len(objects[key]), etag(objects[key])
        return f"<Contents><Key>{escape(key)}</Key><Size>{size}</Size><ETag>{tag}</ETag></Contents>"

    def answer(request):
        url = urlsplit(request.path)
        query, key = dict(parse_qsl(url.query)), unquote(url.path).removeprefix("/b/")
        if "list-type" not in query:
            return found(objects[key]) if key in objects else ABSENT
        entries, following = _page(objects, query, "continuation-token", page_size)
        rows = "".join(entry(*each) for each in entries)
        rows += f"<NextContinuationToken>{following}</NextContinuationToken>" if following else ""
        return 200, {}, f"<ListBucketResult>{rows}</ListBucketResult>".encode()

    return answer


def azure_of(objects, page_size=1000):
    """The answers of a container ``b``, as Azure's reference for List Blobs has them."""

    def entry(key, is_folder):
        if is_folder:
            return f"<BlobPrefix><Name>{escape(key)}</Name></BlobPrefix>"
        size, tag = len(objects[key]), etag(objects[key]).strip('"')
        properties = f"<Etag>{tag}</Etag><Content-Length>{size}</Content-Length><Content-MD5 />"
        return f"<Blob><Name>{escape(key)}</Name><Properties>{properties}</Properties></Blob>"

    def answer(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        if query.get("comp") != "list":
            return s3_of(objects)(request)
        entries, following = _page(objects, query, "marker", page_size)
        rows = f"<Blobs>{''.join(entry(*each) for each in entries)}</Blobs>"
        rows += f"<NextMarker>{following}</NextMarker>" if following else "<NextMarker />"
        head = '\ufeff<?xml version="1.0" encoding="utf-8"?>'
        return (
            200,
            {},
            f'{head}<EnumerationResults ContainerName="b">{rows}</EnumerationResults>'.encode(),
        )

    return answer
