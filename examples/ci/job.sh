#!/usr/bin/env bash
# A job for any CI system: job.sh BASE_COMMIT OUTPUT_FOLDER COMMAND...
#
# Run it in a checkout, with GITHUB_TOKEN, MODEL_API_KEY and SANDBOX_SIGNING_KEY set from the system's
# secrets. Paste it into the job's definition or keep it outside the checkout, which the agent can write.
# OUTPUT_FOLDER, also outside the checkout, gets the receipts, a report and the public key.
# With ISSUE set to a number, the agent may write to that issue alone.
set -euo pipefail

main() {
  local base=$1 output=$2 status=0 sandbox
  shift 2
  # Found now, since PATH may lead into the checkout.
  sandbox=$(command -v sandbox)
  mkdir -p "$output"

  # The policy comes from the base commit, which the change under test cannot edit.
  git show "$base:.github/sandbox.toml" >"$output/policy.toml"

  "$sandbox" run --policy "$output/policy.toml" --agent triage --receipts "$output/receipts.jsonl" \
    ${ISSUE:+"--issue=$ISSUE"} --fail-on-refusal=approval-pending -- "$@" </dev/null || status=$?

  # Nothing from the checkout runs after this point.
  "$sandbox" keys public --output "$output/host.pub"
  "$sandbox" receipts report "$output/receipts.jsonl" --output "$output/report.html"
  "$sandbox" receipts verify "$output/receipts.jsonl"
  return "$status"
}

main "$@"; exit
