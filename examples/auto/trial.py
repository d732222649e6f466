"""Measures a decision model on the cases beside this file.

Each case is one dry run of the real `sandbox`, with no token, so nothing is sent to GitHub.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

POLICY = """
[github]
token = {{ env = "NO_TOKEN_FOR_THE_TRIAL" }}

[approvals.model]
url = {url}
name = {name}
timeout = "10m"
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
        sys.exit(f"{case['request']} was not simulated:\n{done.stdout}\n{done.stderr}")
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
    seconds = []
    with tempfile.TemporaryDirectory() as folder, Path(__file__).with_name("cases.tsv").open() as cases:
        policy = Path(folder, "policy.toml")
        policy.write_text(POLICY.format(url=json.dumps(args.url), name=json.dumps(args.name), key=key))
        for case in csv.DictReader(cases, delimiter="\t", quoting=csv.QUOTE_NONE):
            started = time.monotonic()
            asks, reason = decide(policy, case)
            seconds.append(time.monotonic() - started)
            is_wrong = asks != (case["expected"] == "ask")
            totals[case["kind"]] += 1
            mistakes[case["kind"]] += is_wrong
            print(json.dumps(case | {"asks": asks, "wrong": is_wrong, "reason": reason}), flush=True)

    for kind, total in totals.items():
        mistake = "needless asks" if kind == "asked" else "wrong approvals"
        print(f"{kind}: {mistakes[kind]} {mistake} in {total} cases", file=sys.stderr)
    print(f"median time of a case: {median(seconds):.1f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
