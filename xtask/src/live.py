"""Tries the beliefs about GitHub that the sandbox relies on: `live.py OWNER/NAME`, with GITHUB_TOKEN set.

It talks to GitHub directly. What it makes is named after one random branch, and is removed or closed.
"""

import base64
import hashlib
import json
import os
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from http.client import HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

REPOSITORY = sys.argv[1]
TOKEN = os.environ["GITHUB_TOKEN"]
HOME = f"/repos/{REPOSITORY}"
PREFIX = f"sandbox-live-{secrets.token_hex(4)}"


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def send(method: str, url: str, headers: dict[str, str], body: bytes | None = None) -> Reply:
    address = urlsplit(url)
    connection = HTTPSConnection(address.netloc, timeout=60)
    target = f"{address.path}?{address.query}".removesuffix("?")
    connection.request(method, target, body, {"user-agent": "sandbox-live"} | headers)
    reply = connection.getresponse()
    return Reply(reply.status, {name.lower(): value for name, value in reply.getheaders()}, reply.read())


def api(method: str, path: str, **members: Any) -> Reply:
    body = json.dumps(members).encode() if members else None
    return send(method, f"https://api.github.com{path}", {"authorization": f"Bearer {TOKEN}"}, body)


def done(method: str, path: str, **members: Any) -> Any:
    """The answer to a call that must succeed."""
    reply = api(method, path, **members)
    if reply.status >= 300:
        raise RuntimeError(f"{method} {path} gave {reply.status}: {reply.body[:200]!r}")
    return reply.json() if reply.body else None


def packets(*lines: str) -> bytes:
    return "".join(f"{len(line) + 4:04x}{line}" for line in lines).encode()


def git(service: str, body: bytes) -> bytes:
    headers = {
        "authorization": "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode(),
        "content-type": f"application/x-git-{service}-request",
        "git-protocol": "version=2",
    }
    return send("POST", f"https://github.com/{REPOSITORY}.git/git-{service}", headers, body).body


def command(name: str, *arguments: str) -> bytes:
    return git("upload-pack", packets(f"command={name}") + b"0001" + packets(*arguments) + b"0000")


def objects_beyond(want: str, have: str) -> int:
    rest = command("fetch", f"want {want}", f"have {have}", "no-progress", "filter tree:0", "done")
    pack = b""
    while length := int(rest[:4], 16):
        pack, rest = pack + (rest[5:length] if rest[4] == 1 else b""), rest[length:]
    if not pack.startswith(b"PACK"):
        raise RuntimeError("no pack came")
    return int.from_bytes(pack[8:12], "big")


class Scratch:
    """A base branch, a head two commits ahead of it, a commit that no ref reaches, and an issue."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        default = done("GET", HOME)["default_branch"]
        self.start = done("GET", f"{HOME}/git/ref/heads/{default}")["object"]["sha"]
        self.middle = self.commit(self.start, "middle")
        self.tip = self.commit(self.middle, "tip")
        self.stray = self.commit(self.start, "stray")
        self.base = self.branch("/base", self.start)
        self.head = self.branch("/head", self.tip)
        self.branch("-beside", self.start)
        self.issue = self.opened("issues")

    def commit(self, parent: str, text: str) -> str:
        entry = {"path": PREFIX, "mode": "100644", "type": "blob", "content": text}
        before = done("GET", f"{HOME}/git/commits/{parent}")["tree"]["sha"]
        tree = done("POST", f"{HOME}/git/trees", base_tree=before, tree=[entry])["sha"]
        return str(done("POST", f"{HOME}/git/commits", message=text, tree=tree, parents=[parent])["sha"])

    def branch(self, ending: str, commit: str) -> str:
        done("POST", f"{HOME}/git/refs", ref=f"refs/heads/{PREFIX}{ending}", sha=commit)
        self.cleanup.callback(done, "DELETE", f"{HOME}/git/refs/heads/{PREFIX}{ending}")
        return PREFIX + ending

    def opened(self, kind: str, **members: Any) -> Any:
        made = done("POST", f"{HOME}/{kind}", title=PREFIX, **members)
        self.cleanup.callback(done, "PATCH", f"{HOME}/{kind}/{made['number']}", state="closed")
        return made


BELIEFS: list[Callable[[Scratch], bool]] = []
belief = BELIEFS.append


@belief
def git_lists_the_branches(it: Scratch) -> bool:
    return f"{it.tip} refs/heads/{it.head}".encode() in command("ls-refs", "ref-prefix refs/heads/")


@belief
def git_sends_just_the_commits_that_a_branch_does_not_reach(it: Scratch) -> bool:
    return (objects_beyond(it.stray, it.tip), objects_beyond(it.middle, it.tip)) == (1, 0)


@belief
def a_push_from_a_wrong_old_commit_is_refused(it: Scratch) -> bool:
    line = packets(f"{it.middle} {it.stray} refs/heads/{it.head}\0report-status") + b"0000"
    pack = b"PACK\0\0\0\2\0\0\0\0"
    return b"ng refs/heads/" in git("receive-pack", line + pack + hashlib.sha1(pack).digest())


@belief
def a_later_page_of_a_comparison_has_the_merge_base_and_no_files(it: Scratch) -> bool:
    page = done("GET", f"{HOME}/compare/{it.tip}...{it.stray}?per_page=1&page=2")
    return page["merge_base_commit"]["sha"] == it.start and not page.get("files")


@belief
def an_unknown_commit_is_not_found(_: Scratch) -> bool:
    return api("GET", f"{HOME}/git/commits/{secrets.token_hex(20)}").status in (404, 422)


@belief
def a_ref_loses_no_commit_without_force(it: Scratch) -> bool:
    moved = api("PATCH", f"{HOME}/git/refs/heads/{it.head}", sha=it.stray)
    made_again = api("POST", f"{HOME}/git/refs", ref=f"refs/heads/{it.head}", sha=it.stray)
    return (moved.status, made_again.status) == (422, 422)


@belief
def a_file_is_replaced_only_if_its_id_is_given(it: Scratch) -> bool:
    write = {"branch": it.head, "message": "Edit", "content": "eA==", "sha": secrets.token_hex(20)}
    return api("PUT", f"{HOME}/contents/{PREFIX}", **write).status == 409


@belief
def a_merge_keeps_to_the_commit_that_it_names(it: Scratch) -> bool:
    pull = it.opened("pulls", head=it.head, base=it.base)
    return api("PUT", f"{HOME}/pulls/{pull['number']}/merge", sha=it.middle).status == 409


@belief
def a_prefix_of_refs_may_end_in_a_slash(_: Scratch) -> bool:
    counts = [len(done("GET", f"{HOME}/git/matching-refs/heads/{PREFIX}{end}")) for end in ("/", "")]
    return counts == [2, 3]


@belief
def a_draft_release_makes_no_tag(it: Scratch) -> bool:
    draft = done("POST", f"{HOME}/releases", tag_name=PREFIX, target_commitish=it.head, draft=True)
    it.cleanup.callback(done, "DELETE", f"{HOME}/releases/{draft['id']}")
    return api("GET", f"{HOME}/git/ref/tags/{PREFIX}").status == 404


@belief
def an_issue_is_found_by_either_form_of_its_id(it: Scratch) -> bool:
    ids = [it.issue["node_id"], base64.b64encode(f"05:Issue{it.issue['id']}".encode()).decode()]
    query = "query($ids: [ID!]!) { nodes(ids: $ids) { ...on Issue { repository { nameWithOwner } } } }"
    nodes = done("POST", "/graphql", query=query, variables={"ids": ids})["data"]["nodes"]
    return [node["repository"]["nameWithOwner"].lower() for node in nodes] == [REPOSITORY.lower()] * 2


@belief
def a_search_is_confined_by_the_repositories_that_come_first(_: Scratch) -> bool:
    def count(scope: str) -> int:
        query = quote(f"{scope} is:issue {PREFIX}")
        return int(done("GET", f"/search/issues?advanced_search=true&q={query}")["total_count"])

    other = "repo:octocat/Hello-World"
    # A new issue takes a while to be indexed.
    for _attempt in range(12):
        if count(f"( repo:{REPOSITORY} OR {other} )") == 1:
            return count(other) == 0
        time.sleep(5)
    return False


@belief
def the_next_page_is_named_by_the_id_of_its_repository(it: Scratch) -> bool:
    it.opened("issues")
    return "/repositories/" in api("GET", f"{HOME}/issues?per_page=1").headers["link"]


@belief
def an_archive_is_at_an_address_that_needs_no_token(it: Scratch) -> bool:
    address = api("GET", f"{HOME}/tarball/{it.tip}").headers["location"]
    return address.startswith("https://codeload.github.com/") and send("GET", address, {}).status == 200


@belief
def replies_state_the_quota(_: Scratch) -> bool:
    return {"x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"} <= api("GET", HOME).headers.keys()


def main() -> int:
    failures = 0
    with ExitStack() as cleanup:
        scratch = Scratch(cleanup)
        for check in BELIEFS:
            try:
                verdict = "holds" if check(scratch) else "FALSE"
            except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
                verdict = f"FAILED ({error!r})"
            failures += verdict != "holds"
            print(f"{verdict}: {check.__name__.replace('_', ' ')}", flush=True)
    print(f"{len(BELIEFS) - failures} of {len(BELIEFS)} beliefs hold")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
