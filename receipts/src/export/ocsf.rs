//! Runs and their calls as OCSF events, with the profiles `host` and `security_control`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Applied, Call, Decision, Outcome, Status, Verification};

/// One call as an OCSF HTTP Activity event.
pub fn ocsf(log: &Verification, call: &Call) -> Value {
    let activity = ACTIVITIES.iter().zip(1..).find(|(name, _)| name.eq_ignore_ascii_case(&call.method));
    let (activity_name, activity_id) = activity.map_or(("Other", 99), |(name, id)| (*name, id));
    let (action_id, action, disposition_id, disposition) = match call.decision {
        Decision::Allow => (1, "Allowed", 1, "Allowed"),
        Decision::Refuse => (2, "Denied", 2, "Blocked"),
        Decision::DryRun | Decision::Deferred => (99, call.decision.as_str(), 99, call.decision.as_str()),
    };
    let (severity_id, severity) =
        if call.decision == Decision::Refuse { (2, "Low") } else { (1, "Informational") };
    let outcome = call.outcome.as_deref();
    let (status_id, status) = match (outcome.map(Outcome::applied), call.status) {
        _ if call.decision == Decision::Refuse => (2, "Failure"),
        (Some(Applied::No), _) | (None, Some(400..)) => (2, "Failure"),
        (Some(Applied::Yes), _) | (None, Some(_)) => (1, "Success"),
        (Some(Applied::Partly | Applied::Unknown), _) | (None, None) => (0, "Unknown"),
    };
    let (path, query) =
        call.path.split_once('?').map_or((&*call.path, None), |(path, query)| (path, Some(query)));
    let port = call.port.unwrap_or(443);
    let id = match (call.count, call.traffic) {
        (Some(_), _) => format!("counted:{}", call.grounds()),
        (_, Some(_)) => format!("{}:closed", call.seq),
        _ => call.seq.to_string(),
    };
    let event = json!({
        "category_uid": 4, "category_name": "Network Activity",
        "class_uid": HTTP_ACTIVITY, "class_name": "HTTP Activity",
        "activity_id": activity_id, "activity_name": activity_name,
        "type_uid": HTTP_ACTIVITY * 100 + activity_id,
        "time": call.time.as_millisecond(),
        "severity_id": severity_id, "severity": severity,
        "action_id": action_id, "action": action,
        "disposition_id": disposition_id, "disposition": disposition,
        "status_id": status_id, "status": status, "status_detail": call.reason,
        "message": call.message, "count": call.count,
        "traffic": call.traffic.map(|it| json!({ "bytes_out": it.sent, "bytes_in": it.received })),
        "src_endpoint": { "name": call.agent, "uid": log.header.as_ref().map(|it| &it.host_id), "ip": call.address },
        "dst_endpoint": { "hostname": call.host, "port": port },
        "http_request": {
            "http_method": activity.map(|(name, _)| name.to_ascii_uppercase()),
            "uid": outcome.and_then(|outcome| outcome.request_id.as_ref()),
            "body_length": call.body_bytes,
            "url": { "hostname": call.host, "port": port, "path": path, "query_string": query },
        },
        "http_response": call.status.map(|code| json!({ "code": code })),
        "policy": call.rule.as_ref().map(|rule| json!({ "name": rule })),
        "unmapped": {
            "kind": call.kind, "operation": call.operation, "repository": call.repository, "write": call.write,
            "approval": call.approval, "outcome": outcome, "signed": call.signed,
            "program": call.program, "credential": call.credential, "body_sha256": call.body_sha256,
            "commits": some(&call.commits), "always_ask": some(&call.always_ask),
            "private_read": call.private_read, "strangers": some(&call.strangers),
        },
    });
    in_context(event, log, &call.agent, &id)
}

/// The start of a run, as an Application Lifecycle event.
pub fn ocsf_start(log: &Verification) -> Value {
    let opening = log.header.as_ref().map(|header| &header.opening);
    let unmapped = json!({
        "command": opening.map(|it| &it.command), "task": opening.map(|it| &it.task),
        "ceilings": opening.map(|it| some(&it.ceilings)), "act": opening.map(|it| &it.act),
    });
    in_context(lifecycle(log, (3, "Start"), log.started, true, unmapped), log, log.subject().0, "start")
}

/// The end of a run, with the verdict on its log and its final root.
pub fn ocsf_end(log: &Verification) -> Value {
    let unmapped = json!({
        "exit_status": log.exit_status, "calls": log.calls, "fault": log.fault, "workspace": log.workspace,
        "identities": some(&log.identities), "follows": log.follows,
    });
    let (time, is_routine) = (log.ended.or(log.started), log.status == Status::Complete);
    let mut event = lifecycle(log, (4, "Stop"), time, is_routine, unmapped);
    event["message"] = log.to_string().into();
    // A SIEM drops a repeated id, and the end of a cut or damaged copy must not stand for that of the whole log.
    let id = if is_routine { "end".to_owned() } else { format!("end:{}", log.lines) };
    in_context(event, log, log.subject().0, &id)
}

fn lifecycle(
    log: &Verification,
    activity: (u32, &str),
    time: Option<Timestamp>,
    is_routine: bool,
    unmapped: Value,
) -> Value {
    let (severity_id, severity) = if is_routine { (1, "Informational") } else { (3, "Medium") };
    json!({
        "category_uid": 6, "category_name": "Application Activity",
        "class_uid": APPLICATION_LIFECYCLE, "class_name": "Application Lifecycle",
        "activity_id": activity.0, "activity_name": activity.1,
        "type_uid": APPLICATION_LIFECYCLE * 100 + activity.0,
        "time": time.unwrap_or_default().as_millisecond(),
        "severity_id": severity_id, "severity": severity,
        "app": product(log),
        "unmapped": unmapped,
    })
}

/// Adds who ran it, so that no event needs another to be understood, and the latest signed root.
fn in_context(mut event: Value, log: &Verification, agent: &str, id: &str) -> Value {
    let header = log.header.as_ref();
    let context = header.and_then(|it| it.context.as_ref());
    event["metadata"] = json!({
        "version": OCSF_VERSION, "product": product(log), "profiles": ["host", "security_control"],
        "uid": format!("{}:{id}", log.run()), "correlation_uid": log.run(),
    });
    event["actor"] = json!({
        "app_name": agent, "user": context.map(|it| json!({ "name": it.user, "uid": it.uid.to_string() })),
    });
    event["device"] = json!({ "type_id": 0, "uid": header.map(|it| &it.host_id), "hostname": context.map(|it| &it.machine) });
    event["unmapped"]["log_status"] = json!(log.status);
    event["unmapped"]["run"] = json!({
        "number": header.map(|it| it.number), "key": header.map(|it| it.signer.host_key.id()),
        "folder": context.map(|it| &it.folder), "commit": header.map(|it| &it.opening.commit),
        "ci": header.map(|it| &it.ci), "deferred_by": header.map(|it| &it.opening.deferred_by),
        "identity": log.identities.iter().rfind(|it| it.agent == agent),
        "size": log.signed.as_ref().map(|it| it.size), "root": log.signed.as_ref().map(|it| &it.root),
    });
    without_nulls(event)
}

/// The version is that of the sandbox which wrote the log. The first release did not name itself.
fn product(log: &Verification) -> Value {
    let context = log.header.as_ref().and_then(|it| it.context.as_ref());
    json!({ "name": "sandbox", "vendor_name": "sandbox", "version": context.map_or("0.1.0", |it| &it.sandbox_version) })
}

fn some<T>(items: &[T]) -> Option<&[T]> {
    Some(items).filter(|items| !items.is_empty())
}

/// OCSF leaves out what it does not know.
fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(members) = &mut value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(|member| *member = without_nulls(member.take()));
    }
    value
}

const OCSF_VERSION: &str = "1.6.0";
const APPLICATION_LIFECYCLE: u32 = 6002;
const HTTP_ACTIVITY: u32 = 4002;
/// In the order of their ids, from 1.
const ACTIVITIES: [&str; 9] =
    ["Connect", "Delete", "Get", "Head", "Options", "Post", "Put", "Trace", "Patch"];
