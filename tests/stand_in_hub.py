"""A stand-in for the Hub on loopback, with just enough of its API to push and load a model."""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        path, hub = urlsplit(self.path).path, self.server
        if path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request.get('organization') or 'tester'}/{request['name']}"
            hub.repos.setdefault(repo, {})
            self.reply({"url": f"{hub.url}/{repo}"})
        elif "/preupload/" in path:
            plan = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [{"path": file["path"], **plan} for file in json.loads(body)["files"]]})
        elif found := re.fullmatch(r"/api/models/(.+)/commit/main", path):
            lines = [json.loads(line) for line in body.splitlines()]
            added = [line["value"] for line in lines if line["key"] == "file"]
            hub.repos[found[1]] |= {file["path"]: base64.b64decode(file["content"]) for file in added}
            hub.commits.append((found[1], {file["path"] for file in added}))
            commit = self.commit(found[1])
            self.reply({"commitUrl": f"{hub.url}/{found[1]}/commit/{commit}", "commitOid": commit})
        else:
            self.reply({}, 200 if path == "/api/validate-yaml" else 404)

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        found = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(resolve|tree|revision)/[^/]+/?(.*))?", path)
        if not found or found[1] not in self.server.repos:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        repo, verb, name = found.groups()
        files, headers = self.server.repos[repo], {"X-Repo-Commit": self.commit(repo)}
        if verb == "resolve" and name in files:
            return self.reply(files[name], headers=headers | {"ETag": hashlib.sha1(files[name]).hexdigest()})
        if name:
            return self.reply({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        if verb == "tree":
            return self.reply([{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files])
        return self.reply({"id": repo, "sha": self.commit(repo), "siblings": [{"rfilename": n} for n in files]})

    do_HEAD = do_GET

    def commit(self, repo):
        return hashlib.sha1(repr(sorted(self.server.repos[repo].items())).encode()).hexdigest()

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_hub():
    """The server. `repos` maps a name to its files' contents, and `commits` lists each one's repo and file names."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.url, hub.repos, hub.commits = f"http://127.0.0.1:{hub.server_port}", {}, []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


def environment(hub, home):
    """For a new process, since huggingface_hub reads its settings at import."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE_"))}
    switches = dict.fromkeys(["HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"], "1")
    loopback = {"HF_ENDPOINT": hub.url, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    return kept | switches | loopback | {"HF_HOME": str(home), "HF_TOKEN": "hf_dummy_token"}
