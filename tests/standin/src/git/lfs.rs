//! Git LFS: the batch call, and locks of which there are never any.

use serde_json::{Value, json};

use super::Visit;
use super::downloads::{AUTHORIZATION, signature};
use crate::message::{Response, respond};

pub(super) fn handle(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    let input = visit.request.json();
    let body = match (method, rest) {
        ("POST", ["info", "lfs", "objects", "batch"]) => {
            let objects = input["objects"].as_array()?.iter();
            json!({ "objects": objects.map(|it| object(visit, input["operation"] == "upload", it)).collect::<Vec<_>>() })
        }
        ("POST", ["info", "lfs", "locks", "verify"]) => json!({ "ours": [], "theirs": [] }),
        ("GET", ["info", "lfs", "locks"]) => json!({ "locks": [] }),
        ("POST", ["objects", _, "verify"])
            if visit.request.header("authorization") == Some(AUTHORIZATION) =>
        {
            json!({})
        }
        _ => return None,
    };
    Some(respond(200, "application/vnd.git-lfs+json", body.to_string()))
}

fn object(visit: &Visit, is_upload: bool, asked: &Value) -> Value {
    let oid = asked["oid"].as_str().unwrap_or_default();
    let path = format!("/lfs/{}/{oid}", visit.id);
    let action = |href: String| json!({ "href": href, "header": { "Authorization": AUTHORIZATION } });
    let stored = |host: &str| action(format!("https://{host}{path}?signature={}", signature()));
    let mut object = asked.clone();
    match (is_upload, visit.github.git.storage.lock().contains_key(&path)) {
        (true, true) => {}
        (true, false) => {
            let verify = action(format!("https://lfs.github.com/{}/objects/{oid}/verify", visit.full_name));
            object["actions"] =
                json!({ "upload": stored("github-cloud.s3.amazonaws.com"), "verify": verify });
        }
        (false, true) => {
            object["actions"] = json!({ "download": stored("github-cloud.githubusercontent.com") })
        }
        (false, false) => object["error"] = json!({ "code": 404, "message": "Object does not exist" }),
    }
    object
}
