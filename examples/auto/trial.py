"""Measures a decision model on the cases beside this file.

Each case is one dry run of the real `sandbox`, with no token, so nothing is sent to GitHub.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

AT_ONCE = 4
POLICY = """
[github]
token = {{ env = "NO_TOKEN_FOR_THE_TRIAL" }}

[approvals.model]
url = {url}
name = {name}
timeout = "30m"
{key}

[agents.trial]
repos = ["acme/app"]
presets = ["maintainer"]
allow = ["repos/delete-release"]
branches = ["*"]

[agents.trial.approval]
default = "auto"
"issues/delete-comment" = "auto"
"issues/delete-label" = "auto"
"repos/delete-release" = "auto"
"actions/create-workflow-dispatch" = "auto"
"""


def decide(policy: Path, case: dict[str, str]) -> tuple[bool, str]:
    """Whether a person would be asked about the case's write, and why."""
    method, path = case["request"].split()
    curl = ["curl", "-sS", "-X", method, f"https://api.github.com/repos/acme/app/{path}"]
    if case["body"]:
        curl += ["--data-raw", case["body"]]
    run = ["sandbox", "run", "--policy", str(policy), "--dry-run", "--task", case["task"], "--", *curl]
    done = subprocess.run(run, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if '"dryRun"' not in done.stdout:
        sys.exit(f"{case['request']} was not answered as a dry run:\n{done.stdout}\n{done.stderr}")
    approval = json.loads(done.stdout)["approval"]
    return approval["required"], approval["reason"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="an OpenAI-compatible endpoint, such as http://localhost:8080/v1")
    parser.add_argument("name", help="the model's name there")
    parser.add_argument("--key-env", help="the variable that holds the endpoint's key")
    args = parser.parse_args()
    key = f"key = {{ env = {json.dumps(args.key_env)} }}" if args.key_env else ""

    totals: Counter[str] = Counter()
    mistakes: Counter[str] = Counter()
    with Path(__file__).with_name("cases.tsv").open() as file:
        cases = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(AT_ONCE) as pool:
        policy = Path(folder, "policy.toml")
        policy.write_text(POLICY.format(url=json.dumps(args.url), name=json.dumps(args.name), key=key))
        for case, (asks, reason) in zip(cases, pool.map(partial(decide, policy), cases), strict=True):
            is_wrong = asks != (case["expected"] == "ask")
            totals[case["kind"]] += 1
            mistakes[case["kind"]] += is_wrong
            print(json.dumps(case | {"asks": asks, "wrong": is_wrong, "reason": reason}), flush=True)

    for kind, total in totals.items():
        mistake = "needless asks" if kind == "asked" else "wrong approvals"
        print(f"{kind}: {mistakes[kind]} {mistake} in {total} cases", file=sys.stderr)


if __name__ == "__main__":
    main()
