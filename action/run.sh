#!/usr/bin/env bash
# Runs the agent or applies a bundle, then writes the job's summary and outputs.
# It is all functions, so bash has read the whole file before the agent starts.
set -euo pipefail

# The job's PATH may lead into the workspace, where the agent could put its own `sed`.
job_path=$PATH
PATH=/usr/bin:/bin

main() {
  local arguments status=0
  folder=$(mktemp -d "$RUNNER_TEMP/sandbox.XXXXXX")
  receipts=$folder/receipts.jsonl
  bundle=$folder/deferred.bundle

  if [[ -n $INPUT_RUN && -z $INPUT_APPLY ]]; then
    arguments=(run)
    add_policy
    add_run
  elif [[ -n $INPUT_APPLY && -z $INPUT_RUN ]]; then
    arguments=(apply)
    add_policy
    add_apply
  else
    fail "give exactly one of the inputs 'run' and 'apply'"
  fi

  # The runner obeys lines that start with `::`. It is told not to until it sees a word that the agent
  # cannot know. Both streams share one pipe, so none of the agent's output can arrive after that word.
  local word
  word=$(</proc/sys/kernel/random/uuid)
  echo "::stop-commands::$word"
  PATH=$job_path "$SANDBOX" "${arguments[@]}" </dev/null 2>&1 | cat || status=$?
  printf '\n::%s::\n' "$word"

  if [[ -s $receipts ]]; then
    publish
  fi
  return "$status"
}

add_policy() {
  local flags number
  arguments+=(--receipts "$receipts")
  if [[ -n $INPUT_POLICY ]]; then
    # A copy, so that a policy in the workspace is out of the agent's reach.
    cp -- "$INPUT_POLICY" "$folder/policy.toml" || fail "cannot read the input 'policy'; check it out first"
    arguments+=(--policy "$folder/policy.toml")
  fi
  [[ -z $INPUT_AGENT ]] || arguments+=("--agent=$INPUT_AGENT")
  if [[ ${INPUT_ISSUE,,} == event ]]; then
    number=$(jq -e '(.issue // .pull_request).number | numbers' "$GITHUB_EVENT_PATH") ||
      fail "the input 'issue' is 'event', but no issue or pull request started this job; give a number"
    arguments+=("--issue=$GITHUB_REPOSITORY#$number")
  elif [[ -n $INPUT_ISSUE ]]; then
    arguments+=("--issue=$INPUT_ISSUE")
  fi
  xargs --no-run-if-empty printf '%s\0' <<<"$INPUT_FLAGS" >"$folder/flags" || fail "the input 'flags' has an open quote"
  mapfile -d '' flags <"$folder/flags"
  arguments+=("${flags[@]}")
}

add_run() {
  [[ -z $INPUT_TASK ]] || arguments+=("--task=$INPUT_TASK")
  case ${INPUT_DEFER,,} in
    true) arguments+=(--defer "$bundle") ;;
    false | "") ;;
    *) fail "the input 'defer' must be true or false" ;;
  esac
  case ${INPUT_FAIL_ON_REFUSAL,,} in
    all | true) arguments+=(--fail-on-refusal) ;;
    none | false | "") ;;
    *) arguments+=("--fail-on-refusal=${INPUT_FAIL_ON_REFUSAL//[[:space:]]/}") ;;
  esac
  arguments+=(-- bash --noprofile --norc -eo pipefail -c "$INPUT_RUN")
}

add_apply() {
  # The journal of what was sent went with the earlier attempt's runner.
  [[ ${GITHUB_RUN_ATTEMPT:-1} == 1 ]] ||
    fail "an earlier attempt of this run may have sent these writes, so a re-run sends none; start a new run"
  [[ -z $INPUT_REVIEWED_IN ]] || require_review
  if [[ -n $INPUT_PUBLIC_KEY ]]; then
    printf '%s\n' "$INPUT_PUBLIC_KEY" >"$folder/deferring.pub"
    arguments+=(--key "$folder/deferring.pub")
  fi
  arguments+=(--yes -- "$INPUT_APPLY")
}

# GitHub creates a missing environment with no reviewer, and then starts the job without asking anyone.
require_review() {
  local reviews address="${GITHUB_API_URL:-https://api.github.com}/repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/approvals"
  reviews=$(curl --disable --silent --show-error --fail --max-time 60 --header @- "$address" <<<"Authorization: Bearer $GITHUB_TOKEN") ||
    fail "cannot read who approved this run, so nothing was sent; give the job the permission 'actions: read'"
  jq -e --arg name "${INPUT_REVIEWED_IN,,}" '
    any(.[]; .state == "approved" and .user.type == "User" and any(.environments[]; (.name | ascii_downcase) == $name))
  ' <<<"$reviews" >/dev/null ||
    fail "nobody approved this run, so nothing was sent; add required reviewers to the environment in 'reviewed-in'"
}

publish() {
  local key root
  key=$("$SANDBOX" keys public --current)
  root=$("$SANDBOX" receipts verify "$receipts" | sed -n 's/.*, root //p') || true
  {
    echo "receipts=$receipts"
    echo "public-key=$key"
    echo "root=$root"
    [[ ! -s $bundle ]] || echo "bundle=$bundle"
  } >>"$GITHUB_OUTPUT"
  "$SANDBOX" receipts report --format markdown "$receipts" >>"$GITHUB_STEP_SUMMARY"
  printf '\nPublic key: \x60%s\x60\n' "$key" >>"$GITHUB_STEP_SUMMARY"
  if [[ -s $bundle ]]; then
    # For whoever approves the job that applies them. Indented, every line is code to Markdown.
    printf '\n### The deferred writes\n\n' >>"$GITHUB_STEP_SUMMARY"
    "$SANDBOX" apply --show "$bundle" | awk '
      (bytes += length + 5) < 200000 { print "    " $0 }
      END { if (bytes >= 200000) print "\n**Cut off here.** `sandbox apply --show` prints them all." }
    ' >>"$GITHUB_STEP_SUMMARY"
  fi
}

fail() {
  echo "::error::$1"
  exit 1
}

main; exit
