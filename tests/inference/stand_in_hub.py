"""As much of the Hugging Face Hub's HTTP interface as one upload and one download need, on loopback."""

import base64
import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_stand_in"
COMMIT = "c0" * 20


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_POST(self):
        path, repos = self.path.partition("?")[0], self.server.repos
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            repo = "{organization}/{name}".format(**json.loads(body))
            if not repo.startswith("me/"):
                return self.reply({"error": "You don't have the rights to create a model here"}, 403)
            repos.setdefault(repo, {})
            return self.reply({"url": f"{self.server.url}/{repo}"})
        repo, action = re.fullmatch(r"/api/models/(.+)/(preupload|commit)/main", path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.reply(
                {"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in files]}
            )
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                repos[repo][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        return self.reply({"commitUrl": f"{self.server.url}/{repo}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_GET(self):
        found = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)/?(\w*)/?(\w*)/?(.*)", self.path.partition("?")[0]
        )
        if not found or found[1] not in self.server.repos:
            return self.reply({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        repo, action, _, name = found.groups()
        files = self.server.repos[repo]
        if action == "resolve":
            return self.reply(files[name], ETag=f'"{_digest(files[name])}"', X_Repo_Commit=COMMIT)
        if action == "tree":
            tree = [{"type": "file", "path": n, "size": len(c), "oid": _digest(c)} for n, c in files.items()]
            return self.reply(tree)
        return self.reply({"id": repo, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in_hub():
    """Yield a server with `url` and `repos`, each a mapping from file name to content. The user is "me"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.repos = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
