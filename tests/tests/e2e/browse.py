"""Opens a page in headless Chromium and prints each expression's value: browse.py PAGE EXPRESSION..."""

import itertools
import json
import subprocess
import sys
import time

# Chromium takes the DevTools protocol on descriptors 3 and 4. Its own sandbox is not what is tested.
LAUNCH = """exec chromium --headless --disable-gpu --no-first-run --disable-background-networking --no-sandbox \
    --disable-component-update --user-data-dir=profile --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1"""
browser = subprocess.Popen(["sh", "-c", LAUNCH], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
numbers = itertools.count(1)


def command(method, session=None, **params):
    request = {"id": next(numbers), "method": method, "params": params}
    browser.stdin.write(json.dumps(request | ({"sessionId": session} if session else {})).encode() + b"\0")
    browser.stdin.flush()
    while True:
        reply = json.loads(b"".join(itertools.takewhile(lambda byte: byte > b"\0", read_bytes())))
        if reply.get("id") == request["id"]:
            return reply["result"]


def read_bytes():
    return iter(lambda: browser.stdout.read(1), b"")


def evaluate(expression):
    return command("Runtime.evaluate", page, expression=expression, returnByValue=True)["result"].get("value")


target = command("Target.createTarget", url=f"file://{sys.argv[1]}")["targetId"]
page = command("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
while not evaluate("location.protocol === 'file:' && document.readyState === 'complete'"):
    time.sleep(0.1)
for expression in sys.argv[2:]:
    print(json.dumps(evaluate(expression)))
command("Browser.close")
browser.wait()
