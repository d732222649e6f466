//! Branches, tags, commits, comparisons and merges.

use serde_json::{Value, json};

use super::{Visit, data};
use crate::message::{Response, error, json, respond};

pub(super) fn handle(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    let input = visit.request.json();
    let read = |body: Option<Value>| body.map_or_else(|| error(404, "Not Found"), |body| json(200, &body));
    Some(match (method, rest) {
        (_, ["commits", _, .., last]) if NOT_ABOUT_OBJECTS.contains(last) => return None,
        (_, ["branches", name @ ..]) if name.contains(&"protection") => return None,
        ("GET", ["branches"]) => json(200, &names(visit, "refs/heads/")),
        ("GET", ["tags"]) => json(200, &names(visit, "refs/tags/")),
        ("GET", ["branches", name @ ..]) => read(branch(visit, &name.join("/"))),
        ("POST", ["branches", name @ .., "rename"]) => {
            let new_name = input["new_name"].as_str()?;
            visit.bare().text(&["branch", "--move", &name.join("/"), new_name])?;
            json(201, &branch(visit, new_name)?)
        }
        ("GET", ["commits"]) => {
            let (from, path) = (visit.request.query("sha"), visit.request.query("path"));
            read(list(
                visit,
                &["-30", from.as_deref().unwrap_or("HEAD"), "--", path.as_deref().unwrap_or(".")],
            ))
        }
        ("GET", ["commits", name @ ..]) => match commit(visit, &name.join("/")) {
            Some(commit) if visit.wants("sha") => {
                respond(200, "text/plain", commit["sha"].as_str()?.to_owned())
            }
            Some(mut commit) => {
                commit["files"] = files(visit, &["--root", commit["sha"].as_str()?])?;
                json(200, &commit)
            }
            None => error(422, "No commit found"),
        },
        ("GET", ["compare", range @ ..]) => read(compare(visit, &range.join("/"))),
        ("POST", ["merges"]) => {
            let message = input["commit_message"].as_str().unwrap_or("Merge");
            match visit.bare().merge(input["base"].as_str()?, input["head"].as_str()?, message) {
                Some(merged) => json(201, &commit(visit, &merged)?),
                None => error(409, "Merge conflict"),
            }
        }
        _ => return None,
    })
}

fn names(visit: &Visit, prefix: &str) -> Value {
    let describe = |[name, _, id]: [String; 3]| json!({ "name": name.strip_prefix(prefix), "commit": { "sha": id }, "protected": false });
    visit.bare().refs(prefix).into_iter().map(describe).collect()
}

fn branch(visit: &Visit, name: &str) -> Option<Value> {
    Some(json!({ "name": name, "commit": commit(visit, &format!("refs/heads/{name}"))?, "protected": false }))
}

fn commit(visit: &Visit, revision: &str) -> Option<Value> {
    let inner = data::commit(visit, revision)?;
    Some(json!({
        "sha": inner["sha"], "node_id": inner["node_id"], "parents": inner["parents"], "html_url": inner["html_url"],
        "url": visit.api_url(&format!("commits/{}", inner["sha"].as_str()?)), "commit": inner,
        "author": { "login": "operator" }, "committer": { "login": "operator" },
    }))
}

fn list(visit: &Visit, arguments: &[&str]) -> Option<Value> {
    visit.bare().text(&[&["rev-list"], arguments].concat())?.lines().map(|id| commit(visit, id)).collect()
}

fn compare(visit: &Visit, range: &str) -> Option<Value> {
    let bare = visit.bare();
    let (base, head) = range.split_once("...")?;
    let (base, head) = (bare.resolve(base)?, bare.resolve(head)?);
    let fork = bare.text(&["merge-base", &base, &head])?;
    let counts = bare.text(&["rev-list", "--left-right", "--count", &format!("{base}...{head}")])?;
    let (behind, ahead) = counts.split_once('\t')?;
    let (behind, ahead) = (behind.parse::<u64>().ok()?, ahead.parse::<u64>().ok()?);
    let status = match (behind, ahead) {
        (0, 0) => "identical",
        (0, _) => "ahead",
        (_, 0) => "behind",
        _ => "diverged",
    };
    let most = format!("--max-count={}", visit.request.query("per_page").unwrap_or("250".into()));
    let mut comparison = json!({
        "status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead,
        "base_commit": commit(visit, &base)?, "merge_base_commit": commit(visit, &fork)?,
        "commits": list(visit, &[&most, "--reverse", &format!("{base}..{head}")])?,
    });
    if visit.request.query("page").is_none_or(|page| page == "1") {
        comparison["files"] = files(visit, &[&fork, &head])?;
    }
    Some(comparison)
}

/// Like GitHub, it stops at 300 files without saying so.
fn files(visit: &Visit, between: &[&str]) -> Option<Value> {
    let changes =
        visit.bare().text(&[&["diff-tree", "-r", "--no-commit-id", "--name-status"], between].concat())?;
    let describe = |(letter, path)| {
        let status =
            [("A", "added"), ("D", "removed")].iter().find(|it| it.0 == letter).map_or("modified", |it| it.1);
        json!({ "filename": path, "status": status, "additions": 1, "deletions": 0, "changes": 1 })
    };
    Some(changes.lines().filter_map(|line| line.split_once('\t')).take(300).map(describe).collect())
}

const NOT_ABOUT_OBJECTS: [&str; 6] =
    ["check-runs", "check-suites", "comments", "pulls", "status", "statuses"];
