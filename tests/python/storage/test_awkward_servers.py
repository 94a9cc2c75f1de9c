"""Servers and buckets that are awkward but ordinary all end in records."""

import email.utils
import io
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
from support.sites import ABSENT, azure_of, files_of, found, labelled_tar, s3_of

TAR = labelled_tar(1)


def parquet(*labels):
    file = io.BytesIO()
    pq.write_table(pa.table({"cls": labels}), file)
    return file.getvalue()


def labels(path, **options):
    data = fb.open(path, **options)
    return [data[index]["cls"] for index in range(len(data))]


@pytest.mark.parametrize("path", ["refs%2Fconvert%2Fparquet/0.parquet", "c%2B%2B//0.parquet"])
def test_a_url_is_sent_as_it_was_written(path, site):
    assert labels(f"{site(files_of({path: parquet(1, 2)})).url}/{path}") == [1, 2]


@pytest.mark.parametrize("longest_range", [0, 1 << 60])
@pytest.mark.parametrize("status", [400, 403, 405, 501])
def test_a_server_that_takes_only_get_and_answers_for_any_name(status, longest_range, site):
    server = site(
        lambda request: (status, {}, b"") if request.command == "HEAD" else found(TAR),
        longest_range=longest_range,
    )
    assert labels(server.url + "/a.tar?X-Amz-Signature=1", retries=0) == [1] * 3
    assert [each.method for each in server.log].count("HEAD") == 1


def test_a_signature_that_has_expired_is_an_error_that_does_not_show_it(site):
    server = site(lambda request: (403, {}, f"<Code>Denied</Code>{request.path}".encode()))
    with pytest.raises(fb.DataError, match=r"(?s)a.tar: access is refused.*Denied.*expired") as e:
        fb.open(server.url + "/a.tar?X-Amz-Signature=hidden")
    assert "hidden" not in str(e.value)


def test_a_server_that_sends_less_of_a_range_than_was_asked_for(site):
    server = site(files_of({"0.parquet": parquet(*range(500))}), longest_range=300)
    assert labels(server.url + "/0.parquet", retries=0) == list(range(500))


@pytest.mark.parametrize("head_length", [None, 0])
def test_a_file_without_a_length_is_read_and_a_change_to_it_is_seen(head_length, site):
    def answer(request):
        length = head_length if request.command == "HEAD" else None
        return 200, {"Content-Length": length, "Connection": "close"}, content

    server = site(answer, longest_range=0)
    for label in (1, 2):
        content = f"cls,b\n{label},2\n".encode()
        assert labels(server.url + "/a.csv", retries=0) == [label]


def test_a_file_without_a_length_that_was_cut_short_once_is_not_taken_for_whole(site):
    bodies = iter([b"", b"cls\n1\n", b"cls\n1\n2\n"])
    headers = {"Content-Length": None, "Connection": "close"}
    server = site(lambda _: (200, headers, next(bodies)), longest_range=0)
    with pytest.raises(fb.DataError, match="has changed"):
        fb.open(server.url + "/a.csv")


OBJECTS = {
    "train/": b"",
    "train/0.tar": TAR,
    "out.parquet/_SUCCESS": b"",
    "out.parquet/part-0.parquet": parquet(1, 2),
    "out.csv": b"",
    "out.csv/part-0.csv": b"cls\n5\n",
    "top/x.parquet/": b"",
    "top/x.parquet/part-0.parquet": parquet(3),
    "top/y.parquet": parquet(4),
    "double/0.tar": TAR,
    "double/logs//a.txt": b"x",
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("train", [1] * 3),
        ("train/*", [1] * 3),
        ("out.parquet", [1, 2]),
        ("out.parquet/", [1, 2]),
        ("out.parquet/*", [1, 2]),
        ("{out,top/x}.parquet", [1, 2, 3]),
        ("out.csv", [5]),
        ("top", [3, 4]),
        ("top/*.parquet", [3, 4]),
        ("double/*.tar", [1] * 3),
    ],
)
def test_sparks_folders_and_markers(path, expected, bucket):
    bucket(OBJECTS)
    assert labels(f"s3://b/{path}", retries=0) == expected


def test_a_name_that_is_neither_a_file_nor_a_folder_does_not_exist(bucket):
    bucket(OBJECTS)
    with pytest.raises(fb.DataError, match=r"s3://b/none.parquet does not exist"):
        fb.open("s3://b/{out,none}.parquet")


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_a_listing_that_is_split_by_folders_has_each_key_once(scheme, site):
    sizes = {"": 3, "a/": 70, "a/deep/": 150, "a-b/": 1, "b & c/": 200, "d/e/": 65, "d/f/": 64}
    names = sorted(f"{folder}{n:03}.tar" for folder, size in sizes.items() for n in range(size))
    objects = {f"set/{name}": labelled_tar(number, 1) for number, name in enumerate(names)}
    server = site((azure_of if scheme == "az" else s3_of)(objects, page_size=64))
    options = {"base_url" if scheme == "gs" else "endpoint": server.url, "skip_signature": True}
    data = fb.open(f"{scheme}://b/set", storage_options=options, samples_per_shard=1, retries=0)
    assert len(data) == len(names)
    assert all(data[number]["cls"] == number for number in range(0, len(names), 37))
    assert any("delimiter" in each.path for each in server.log)


@pytest.mark.parametrize(
    "refusal",
    [
        (301, {"x-amz-bucket-region": "eu-west-1"}, b""),
        (400, {}, b"<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region>"),
    ],
)
def test_a_bucket_in_another_region(refusal, bucket):
    inner = s3_of({"0.tar": TAR})
    bucket(lambda ask: inner(ask) if "/eu-west-1/" in ask.headers["Authorization"] else refusal)
    assert labels("s3://b/0.tar", retries=0) == [1] * 3


@pytest.mark.parametrize("form", ["seconds", "date", "hub"])
def test_a_server_that_asks_for_a_wait_gets_it(form, site):
    inner, until = files_of({"0.tar": TAR}), int(time.time()) + 2

    def answer(request):
        headers = {
            "seconds": {"Retry-After": 2},
            "date": {"Retry-After": email.utils.formatdate(until, usegmt=True)},
            "hub": {"RateLimit": '"resolvers";r=0;t=2'},
        }
        return (429, headers[form], b"") if time.time() < until else inner(request)

    assert labels(site(answer).url + "/0.tar", retries=1) == [1] * 3


def test_a_wait_of_hours_is_an_error_at_once(site):
    with pytest.raises(fb.DataError, match=r"503.*asks to wait 7200 s"):
        fb.open(site(lambda _: (503, {"Retry-After": 7200}, b"")).url + "/0.tar")


def test_connections_are_kept_and_one_that_was_closed_costs_no_retry(site):
    server = site(files_of({f"{n}.tar": labelled_tar(n) for n in range(9)}), idle_timeout=1)
    data = fb.open(server.url + "/{0..8}.tar", samples_per_shard=[3] * 9, retries=0)
    time.sleep(1.3)
    assert [data[3 * n]["cls"] for n in range(9)] == list(range(9))
    assert len(server.log) == 18 and 2 <= len({each.port for each in server.log}) <= 4


def test_a_redirect_is_followed_and_takes_no_credentials_to_another_host(bucket, site, monkeypatch):
    inner = files_of({"x": parquet(1, 2)})
    other = site(lambda ask: (307, {"Location": "/x"}, b"") if "sig" in ask.path else inner(ask))
    bucket(lambda _: (302, {"Location": other.url + "/y?sig=1", "ETag": '"first"'}, b""))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token")
    assert labels("s3://b/0.parquet") == [1, 2]
    sent = {name.lower() for each in other.log for name in each.headers}
    assert sent <= {"host", "range", "accept", "accept-encoding", "user-agent"}


def test_a_loop_of_redirects_is_an_error(site):
    with pytest.raises(fb.DataError, match="redirects more than"):
        fb.open(site(lambda ask: (302, {"Location": ask.path}, b"")).url + "/0.csv", retries=0)


@pytest.mark.parametrize("is_option", [False, True])
def test_azures_sas_string_which_names_no_account(is_option, site, monkeypatch):
    inner = azure_of({"0.tar": TAR})
    server = site(lambda request: inner(request) if "sig=a%2Bb" in request.path else ABSENT)
    string = f"BlobEndpoint={server.url}/;SharedAccessSignature=sv=2022-11-02&sig=a%2Bb"
    if not is_option:
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", string)
    options = {"connection_string": string} if is_option else {}
    assert labels("az://b/0.tar", storage_options=options) == [1] * 3


def test_a_setting_that_a_web_server_has_no_use_for_is_refused(site):
    url = site(files_of({"0.tar": TAR})).url + "/0.tar"
    with pytest.raises(fb.SpecError, match='no setting "region"'):
        fb.open(url, storage_options={"region": "eu-west-1"})
    with pytest.raises(fb.SpecError, match="connect_timeout"):
        fb.open(url, storage_options={"connect_timeout": "soon"})
