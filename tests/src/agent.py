"""Carries out a test's orders, one line of JSON each, inside the sandbox."""

import json
import os
import subprocess
import sys
from http.client import HTTPException, HTTPSConnection
from typing import Any

connections: dict[str, HTTPSConnection] = {}


def call(host: str, method: str, path: str, headers: dict[str, str], body: str | None) -> dict[str, Any]:
    if host not in connections:
        connections[host] = HTTPSConnection(host)
    usual = {"user-agent": "test"}
    if "github" in host or host.endswith(".ghe.com"):
        usual["authorization"] = f"Bearer {os.environ.get('GITHUB_TOKEN')}"
    if body is not None:
        usual["content-type"] = "application/json"
    sent = {name: value for name, value in (usual | headers).items() if value}
    try:
        connections[host].request(method, path, None if body is None else body.encode(), sent)
        reply = connections[host].getresponse()
        received = {name.lower(): value for name, value in reply.getheaders()}
        return {"status": reply.status, "headers": received, "body": reply.read().decode(errors="replace")}
    except (OSError, HTTPException) as error:
        connections.pop(host).close()
        return {"status": 0, "headers": {}, "body": repr(error)}


def shell(script: str) -> dict[str, Any]:
    done = subprocess.run(
        ["sh", "-ec", script], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )
    return {"code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


print("ready", flush=True)
for line in sys.stdin:
    order = json.loads(line)
    print(json.dumps(shell(**order) if "script" in order else call(**order)), flush=True)
