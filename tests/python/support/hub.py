"""A stand-in for the Hugging Face Hub, with one dataset, ``owner/name``."""

import hashlib
import json
import re
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from .sites import ABSENT, found

PAGE = 3


def _is_large(path):
    return not path.endswith((".csv", ".md", ".json"))


def _oid(path, content):
    if _is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _error(status, code):
    return status, {"X-Error-Code": code}, b'{"error": "no"}'


class Hub:
    """Large files are redirected to another host, which has ETags of its own and hops once more."""

    def __init__(self, site):
        self.commits, self.refs, self.large, self.token = {}, {}, {}, None
        self.server, self.cdn = site(self.answer), site(self.deliver)

    def push(self, files, ref="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit], self.refs[ref] = files, commit
        return commit

    def deliver(self, request):
        path = urlsplit(request.path).path
        if path.startswith("/hop/"):
            return 307, {"Location": path.removeprefix("/hop")}, b""
        return found(self.large[path[1:]]) if path[1:] in self.large else ABSENT

    def answer(self, request):
        url = urlsplit(request.path)
        # The repository's own page is that of its main branch.
        page = re.sub(r"^(/api/datasets/\w+/\w+)$", r"\1/revision/main", url.path)
        route = r"/(?:api/)?datasets/(\w+/\w+)/(revision|tree|resolve|cached)/([^/]+)/?(.*)"
        if not (parts := re.fullmatch(route, page)):
            return ABSENT
        repository, action, revision, path = map(unquote, parts.groups())
        is_let_in = not self.token or request.headers["Authorization"] == f"Bearer {self.token}"
        if repository != "owner/name" or not is_let_in:
            return _error(401, "RepoNotFound")
        if (commit := self.refs.get(revision, revision)) not in self.commits:
            return _error(404, "RevisionNotFound")
        if action == "revision":
            return 200, {}, json.dumps({"id": repository, "sha": commit}).encode()
        if action == "tree":
            return self.tree(url, self.commits[commit], path)
        if (content := self.commits[commit].get(path)) is None:
            return _error(404, "EntryNotFound")
        oid = _oid(path, content)
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{oid}"'}
        if action == "cached":
            return 200, {"X-Repo-Commit": commit, "ETag": f'"{oid}"'}, content
        if not _is_large(path):
            cached = f"/api/datasets/{repository}/cached/{commit}/{quote(path)}"
            return 307, {"X-Repo-Commit": commit, "Location": cached}, b""
        self.large[oid] = content
        target = {"Location": f"{self.cdn.url}/hop/{oid}?Signature=1"}
        return 302, headers | target | {"X-Linked-Size": len(content)}, b""

    def tree(self, url, files, folder):
        query, prefix, entries = dict(parse_qsl(url.query)), folder + "/" * bool(folder), {}
        for path in (path for path in sorted(files) if path.startswith(prefix)):
            top, slash, _ = path[len(prefix) :].partition("/")
            if slash:
                entries[prefix + top] = {"type": "directory", "oid": "0" * 40, "size": 0}
            if not slash or query["recursive"].lower() == "true":
                size, oid = len(files[path]), _oid(path, files[path])
                large = {"oid": "1" * 40, "lfs": {"oid": oid, "size": size, "pointerSize": 130}}
                entries[path] = {"type": "file", "oid": oid, "size": size}
                entries[path] |= large if _is_large(path) else {}
        if not entries:
            return _error(404, "EntryNotFound")
        start, headers = int(query.get("cursor", 0)), {}
        if start + PAGE < len(entries):
            following = f"recursive={query['recursive']}&cursor={start + PAGE}"
            headers["Link"] = f'<{self.server.url}{url.path}?{following}>; rel="next"'
        page = [{"path": path, **entry} for path, entry in entries.items()][start : start + PAGE]
        return 200, headers, json.dumps(page).encode()
