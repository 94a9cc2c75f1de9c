"""Credentials that expire, that a program gives, or that are of a kind that is not built in."""

import datetime
import json
import shutil
import ssl
import subprocess
import time

import pytest

import flatbatch as fb
from support.sites import labelled_tar, s3_of

PUBLIC = s3_of({f"{n}.tar": labelled_tar(n) for n in range(3)})
DENIED = 403, {}, b"<Error><Code>AccessDenied</Code></Error>"


def shards(scheme="s3", **options):
    return fb.open(f"{scheme}://b/{{0..2}}.tar", samples_per_shard=[3] * 3, **options)


@pytest.fixture
def guarded(bucket):
    """A bucket that takes only the session token in its ``token``."""

    def answer(request):
        token = request.headers["x-amz-security-token"]
        expired = f"<Error><Code>ExpiredToken</Code><Token-0>{token}</Token-0></Error>"
        return PUBLIC(request) if token == server.token else (400, {}, expired.encode())

    server = bucket(answer, keys=False)
    return server


def test_keys_that_have_expired_are_read_again(guarded, tmp_path):
    def renew(token):
        keys = f"aws_access_key_id=a\naws_secret_access_key=b\naws_session_token={token}"
        (tmp_path / ".aws/credentials").write_text(f"[default]\n{keys}\n")
        guarded.token = token

    renew("first")
    data = shards(retries=0)
    renew("second")
    assert data[3]["cls"] == 1
    guarded.token = "third"
    with pytest.raises(fb.DataError, match=r"(?s)ExpiredToken.*Renew the keys") as raised:
        data[6]
    assert "second" not in str(raised.value)


@pytest.fixture
def issue(guarded, tmp_path):
    """Sets what the profile's ``credential_process`` prints. It counts its runs in ``runs``."""
    command = f'echo >> "{tmp_path}/runs"; cat "{tmp_path}/the keys"'
    (tmp_path / "helper").write_text(command)
    (tmp_path / ".aws/config").write_text(f'[default]\ncredential_process = sh "{tmp_path}/helper"')

    def issue(token, seconds):
        expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=seconds)
        keys = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": token}
        (tmp_path / "the keys").write_text(json.dumps(keys | {"Expiration": expiry.isoformat()}))
        guarded.token = token

    return issue


def test_a_credential_process_runs_once_and_again_when_its_keys_are_refused(issue, tmp_path):
    issue("first", 3600)
    data, _ = shards(retries=0), shards(retries=0)
    assert data[3]["cls"] == 1 and (tmp_path / "runs").read_text() == "\n"
    issue("second", 3600)
    assert data[6]["cls"] == 2


def test_a_credential_process_runs_again_before_its_keys_expire(issue, guarded):
    issue("first", 1)
    data = shards(retries=0)
    issue("second", 3600)
    guarded.log.clear()
    time.sleep(0.6)
    assert data[3]["cls"] == 1
    assert {each.headers["x-amz-security-token"] for each in guarded.log} == {"second"}


@pytest.mark.parametrize(("output", "cause"), [(None, "ended with"), ("hidden", "no JSON")])
def test_a_credential_process_that_fails_is_named(output, cause, issue, tmp_path):
    if output:
        (tmp_path / "the keys").write_text(output)
    with pytest.raises(fb.Error, match=f'credential_process.*"default".*{cause}') as raised:
        shards()
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize("line", ["sso_session = lab", "role_arn = arn:aws:iam::1:role/r"])
def test_a_profile_of_another_kind_opens_a_public_bucket_and_says_how_to_open_others(
    line, bucket, tmp_path
):
    (tmp_path / ".aws/config").write_text(f"[default]\n{line}\n")
    server = bucket(PUBLIC, keys=False)
    assert shards()[3]["cls"] == 1
    server.answer = lambda _: DENIED
    with pytest.raises(fb.SpecError, match=r"(?s)refused.*holds no keys.*credential_process = aws"):
        shards()


def test_without_any_credentials_a_public_bucket_opens(bucket):
    server = bucket(PUBLIC, keys=False)
    assert shards(retries=0)[3]["cls"] == 1
    server.answer = lambda _: DENIED
    with pytest.raises(fb.DataError, match=r"refused.*no credentials were found"):
        shards(retries=0)


def test_the_machines_role_is_asked_for_once_by_many_threads(bucket, site, monkeypatch):
    keys = {"AccessKeyId": "role", "SecretAccessKey": "b", "Token": "t"}
    keys = json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"}).encode()
    metadata = site(lambda request: (200, {}, keys if request.path.endswith("/name") else b"name"))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", metadata.url)
    bucket(lambda ask: PUBLIC(ask) if "=role/" in ask.headers["Authorization"] else DENIED, False)
    assert len(fb.open("s3://b/{0..2}.tar", retries=0)) == 9
    assert len(metadata.log) == 3


@pytest.mark.parametrize("options", [{}, {"skip_signature": True}])
def test_googles_external_account_does_not_block_a_public_bucket(
    options, site, tmp_path, monkeypatch
):
    (tmp_path / "account.json").write_text('{"type": "external_account", "audience": "a"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    server = site(PUBLIC)
    assert shards("gs", storage_options={"base_url": server.url, **options})[3]["cls"] == 1
    server.answer = lambda _: DENIED
    with pytest.raises(fb.SpecError, match=r'(?s)"external_account".*gcloud auth'):
        shards("gs", storage_options={"base_url": server.url})


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_aws_ca_bundle_is_trusted(bucket, tmp_path, monkeypatch):
    def certify(name, *arguments):
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", *new_key, *files, *arguments]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    certify("ca")
    uses = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify("host", "-CA", "ca.pem", "-CAkey", "ca.key", *uses)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "host.pem", tmp_path / "host.key")
    bucket(PUBLIC, tls=tls)
    with pytest.raises(fb.DataError, match="certificate"):
        shards(retries=0)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert shards()[3]["cls"] == 1
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.key"))
    with pytest.raises(fb.SpecError, match=r"(?s)no PEM certificate.*AWS_CA_BUNDLE"):
        shards()
