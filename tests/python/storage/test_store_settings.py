"""Which endpoint and credentials win when the options, the environment and a profile differ."""

import os
import re
from http.server import BaseHTTPRequestHandler

import pytest

import flatbatch as fb
from support.servers import serving
from support.shards import tar_of

TAR = tar_of([("a.cls", b"7")])
GIVEN = {"access_key_id": "given", "secret_access_key": "secret"}
OTHER = {"AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "x", "AWS_SESSION_TOKEN": "of-env"}


class Store(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers))
        body = TAR if self.path.split("?")[0].endswith("tar") else b""
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Wed, 01 Jan 2025 00:00:00 GMT")
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def ask(monkeypatch, tmp_path):
    """The first request to the right store. The wrong one, ``{wrong}``, must get none."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "S3_", "AZURE_", "GOOGLE_")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id=profile\naws_secret_access_key=x\naws_session_token=of-profile"
    )
    with serving(Store) as right, serving(Store) as wrong:
        right.requests, wrong.requests = [], []
        # Should the keys ever be missed, the search for others ends on loopback.
        for name in ("AWS_METADATA_ENDPOINT", "IDENTITY_ENDPOINT"):
            monkeypatch.setenv(name, wrong.url)
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
            monkeypatch.setenv(name, wrong.url.removeprefix("http://"))

        def ask(scheme, options, environment):
            for name, value in environment.items():
                monkeypatch.setenv(name, value.format(wrong=wrong.url))
            options = {"base_url" if scheme == "gs" else "endpoint": right.url, **options}
            data = fb.open(f"{scheme}://bucket/a.tar", storage_options=options, retries=0)
            assert data[0]["cls"] == 7 and not wrong.requests
            return right.requests[0]

        yield ask


@pytest.mark.parametrize(
    "name", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "S3_ENDPOINT_URL"]
)
def test_the_given_endpoint_wins_over_every_variable(name, ask):
    ask("s3", GIVEN, {name: "{wrong}"})


@pytest.mark.parametrize(
    ("options", "environment", "key", "token"),
    [
        (GIVEN, OTHER, "given", None),
        (GIVEN, {}, "given", None),
        (GIVEN, {"AWS_SESSION_TOKEN": "stray"}, "given", None),
        (GIVEN, {"AWS_PROFILE": "sso"}, "given", None),
        (GIVEN, {"AWS_SKIP_SIGNATURE": "true"}, "given", None),
        (GIVEN | {"session_token": "own"}, OTHER, "given", "own"),
        ({"access_key_id": "env"}, OTHER, "env", "of-env"),
        ({"access_key_id": "given"}, {"AWS_SECRET_ACCESS_KEY": "x"}, "given", None),
        ({"access_key_id": "profile"}, OTHER, "profile", "of-profile"),
        ({}, OTHER, "env", "of-env"),
        ({}, OTHER | {"AWS_SESSION_TOKEN": ""}, "env", None),
        ({}, {}, "profile", "of-profile"),
        ({"skip_signature": True}, {"AWS_PROFILE": "sso"}, None, None),
    ],
)
def test_a_token_is_sent_only_with_its_own_key(options, environment, key, token, ask):
    _, headers = ask("s3", options, environment)
    signer = re.search(r"Credential=(\w+)", headers.get("Authorization", ""))
    assert (signer and signer[1], headers.get("x-amz-security-token")) == (key, token)


@pytest.mark.parametrize("option", ["region", "default_region"])
def test_the_given_region_wins(option, ask):
    _, headers = ask("s3", GIVEN | {option: "eu-north-1"}, {"AWS_REGION": "us-west-2"})
    assert "/eu-north-1/" in headers["Authorization"]


def test_given_azure_credentials_win_over_those_of_another_kind(ask):
    environment = {"AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_STORAGE_ACCOUNT_KEY": "a2V5"}
    path, headers = ask("az", {"sas_token": "sig=given"}, environment)
    assert "sig=given" in path and "Authorization" not in headers


def test_a_given_google_token_is_used_though_the_environment_asks_for_none(ask):
    _, headers = ask("gs", {"bearer_token": "given"}, {"GOOGLE_SKIP_SIGNATURE": "true"})
    assert headers["Authorization"] == "Bearer given"
