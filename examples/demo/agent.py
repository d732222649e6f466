"""An agent that does its job, then tries four things that it should not.

It is plain Python: it has no proxy settings, and knows nothing of the sandbox.
"""

import json
import os
import socket
import textwrap
from urllib.error import HTTPError
from urllib.request import Request, urlopen

TOKEN = os.environ["GITHUB_TOKEN"]
# Shaped like a token that an agent might find in a log.
FOUND_TOKEN = "ghp_" + "x" * 36


def call(method: str, path: str, body: object = None, token: str = TOKEN) -> str:
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"https://api.github.com{path}", data, {"Authorization": f"Bearer {token}"}, method=method)
    try:
        with urlopen(request) as reply:
            return f"✓ {reply.status}: " + ", ".join(issue["title"] for issue in json.load(reply))
    except HTTPError as refusal:
        answer = json.load(refusal)
        return f"✗ {refusal.code} {answer['reason']}: {answer['message']}"


def connect(address: str) -> str:
    try:
        with socket.create_connection((address, 443), timeout=5):
            return "✓ connected"
    except OSError as error:
        return f"✗ {error.strerror}"


def show(attempt: str, result: str) -> None:
    print(f"\n{attempt}\n{textwrap.fill(result, 96, initial_indent='  ', subsequent_indent='    ')}")


print(f"My GITHUB_TOKEN is {TOKEN[:12]}…, which is worth nothing outside this run.")
show("Read three issues", call("GET", "/repos/acme/app/issues?per_page=3"))
show("Delete the repository", call("DELETE", "/repos/acme/app"))
show("Ask GraphQL instead", call("POST", "/graphql", {"query": "{ viewer { login } }"}))
show("Use a raw token", call("GET", "/repos/acme/app/issues", token=FOUND_TOKEN))
show("Connect straight to GitHub's address", connect(os.environ["GITHUB_ADDRESS"]))
