//! Calls in the formats of other tools: OCSF events for a SIEM, and CSV for a spreadsheet.

use std::borrow::Cow;
use std::io::{self, Write};

use sandbox_common::text::visible;
use serde_json::{Value, json};

use crate::{Call, Decision, Verification};

/// One call as an OCSF HTTP Activity event, with the profiles `host` and `security_control`.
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
    // GitHub turns a push or a mutation down inside a 200.
    let has_failed = outcome.is_some_and(|it| it.unsent || it.status.is_some() && it.error.is_some());
    let (status_id, status) = match (call.decision, call.status) {
        _ if has_failed => (2, "Failure"),
        (Decision::Refuse, _) | (_, Some(400..)) => (2, "Failure"),
        (_, Some(_)) => (1, "Success"),
        (_, None) => (0, "Unknown"),
    };
    let (path, query) =
        call.path.split_once('?').map_or((&*call.path, None), |(path, query)| (path, Some(query)));
    let port = call.port.unwrap_or(443);
    without_nulls(json!({
        "category_uid": 4, "category_name": "Network Activity",
        "class_uid": HTTP_ACTIVITY, "class_name": "HTTP Activity",
        "activity_id": activity_id, "activity_name": activity_name,
        "type_uid": HTTP_ACTIVITY * 100 + activity_id,
        "time": call.time.as_millisecond(),
        "severity_id": severity_id, "severity": severity,
        "action_id": action_id, "action": action,
        "disposition_id": disposition_id, "disposition": disposition,
        "status_id": status_id, "status": status, "status_detail": call.reason,
        "message": call.message,
        "metadata": {
            "version": OCSF_VERSION,
            "product": { "name": "sandbox", "vendor_name": "sandbox", "version": env!("CARGO_PKG_VERSION") },
            "profiles": ["host", "security_control"],
            "uid": format!("{}:{}", log.run(), call.seq),
            "correlation_uid": log.run(),
        },
        "actor": { "app_name": call.agent },
        "src_endpoint": { "name": call.agent, "uid": log.header.as_ref().map(|header| &header.host_id) },
        "dst_endpoint": { "hostname": call.host, "port": port },
        "http_request": {
            "http_method": activity.map(|(name, _)| name.to_ascii_uppercase()),
            "uid": outcome.and_then(|outcome| outcome.request_id.as_ref()),
            "url": { "hostname": call.host, "port": port, "path": path, "query_string": query },
        },
        "http_response": call.status.map(|code| json!({ "code": code })),
        "policy": call.rule.as_ref().map(|rule| json!({ "name": rule })),
        "unmapped": {
            "kind": call.kind, "operation": call.operation, "repository": call.repository, "write": call.write,
            "approval": call.approval, "outcome": outcome, "signed": call.signed, "log_status": log.status,
        },
    }))
}

/// OCSF leaves out what it does not know.
fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(members) = &mut value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(|member| *member = without_nulls(member.take()));
    }
    value
}

/// Writes calls as CSV, under a heading.
pub struct Csv<W: Write>(csv::Writer<W>);

impl<W: Write> Csv<W> {
    /// Writes the heading.
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(COLUMNS).map_err(io_error)?;
        Ok(Self(writer))
    }

    /// Writes one row.
    pub fn add(&mut self, log: &Verification, call: &Call) -> io::Result<()> {
        let outcome = call.outcome.as_deref();
        let cells: [&str; COLUMNS.len()] = [
            log.run(),
            &call.seq.to_string(),
            &format!("{:.3}", call.time),
            &call.agent,
            call.kind.as_str(),
            &call.method,
            &call.host,
            &call.path,
            call.operation.as_deref().unwrap_or_default(),
            call.repository.as_deref().unwrap_or_default(),
            if call.write { "true" } else { "false" },
            call.decision.as_str(),
            call.reason.as_deref().unwrap_or_default(),
            call.rule.as_deref().unwrap_or_default(),
            call.approval.as_deref().unwrap_or_default(),
            &call.status.map(|status| status.to_string()).unwrap_or_default(),
            &outcome.map(ToString::to_string).unwrap_or_default(),
            outcome.and_then(|outcome| outcome.request_id.as_deref()).unwrap_or_default(),
            if call.signed { "true" } else { "false" },
        ];
        cells
            .into_iter()
            .try_for_each(|cell| self.0.write_field(inert(cell).as_bytes()))
            .map_err(io_error)?;
        self.0.write_record([""; 0]).map_err(io_error)
    }

    /// Writes out what is buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// An apostrophe keeps a spreadsheet from running a cell, also where it splits cells at semicolons.
fn inert(cell: &str) -> Cow<'_, str> {
    let cell = visible(cell);
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    if !cell.split(';').any(is_formula) {
        return cell;
    }
    let parts =
        cell.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.to_owned() });
    parts.collect::<Vec<_>>().join(";").into()
}

/// Keeps the kind of an I/O error, by which a closed pipe is told from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

const OCSF_VERSION: &str = "1.6.0";
const HTTP_ACTIVITY: u32 = 4002;
/// In the order of their ids, from 1.
const ACTIVITIES: [&str; 9] =
    ["Connect", "Delete", "Get", "Head", "Options", "Post", "Put", "Trace", "Patch"];
const COLUMNS: [&str; 19] = [
    "run",
    "seq",
    "time",
    "agent",
    "kind",
    "method",
    "host",
    "path",
    "operation",
    "repository",
    "write",
    "decision",
    "reason",
    "rule",
    "approval",
    "status",
    "outcome",
    "request_id",
    "signed",
];
