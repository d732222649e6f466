//! What an agent chose stays text in every export.

use std::fs;

use sandbox_receipts::export::{Csv, ocsf};
use sandbox_receipts::report::Report;
use sandbox_receipts::{Decision, Entry, Kind, LogFile, Outcome};

use super::{Host, calls, created, intend, read};

fn refusals_of(paths: &[&str]) -> LogFile {
    let host = Host::new();
    let (log, file) = host.start();
    for path in paths {
        let (decision, reason) = (Decision::Refuse, Some("no-rule"));
        log.record(&Entry { method: "PATCH", decision, reason, status: Some(403), ..read(path) }).unwrap();
    }
    log.close(None).unwrap();
    host.open(&fs::read(file).unwrap())
}

#[test]
fn no_cell_is_a_formula() {
    let log = refusals_of(&["=1+1", " @SUM(A1)", "/a;-2", "\t=1", "/a,\"b\"\r\n=1"]);
    let mut bytes = Vec::new();
    let mut csv = Csv::new(&mut bytes).unwrap();
    calls(&log).iter().for_each(|call| csv.add(log.verification(), call).unwrap());
    csv.finish().unwrap();
    let rows = csv::Reader::from_reader(&bytes[..]).into_records();
    let paths: Vec<_> = rows.map(|row| row.unwrap()[7].to_owned()).collect();
    assert_eq!(paths, ["'=1+1", "' @SUM(A1)", "/a;'-2", r"\t=1", r#"/a,"b"\r\n=1"#]);
}

#[test]
fn an_event_has_what_ocsf_requires_and_no_null() {
    let log = refusals_of(&["/user?page=2"]);
    let event = ocsf(log.verification(), &calls(&log)[0]);
    let numbers =
        ["category_uid", "class_uid", "activity_id", "type_uid", "severity_id", "action_id", "status_id"];
    assert_eq!(numbers.map(|name| event[name].as_u64().unwrap()), [4, 4002, 9, 400_209, 2, 2, 2]);
    assert_eq!(event["http_request"]["url"]["query_string"], "page=2");
    assert_eq!(event["http_response"]["code"], 403);
    assert!(event["time"].is_u64() && event["metadata"]["product"].is_object());
    assert!(!event.to_string().contains("null"));
}

#[test]
fn a_write_is_a_success_only_if_its_outcome_says_so() {
    let host = Host::new();
    let (log, file) = host.start();
    let turned_down =
        Outcome { status: Some(200), error: Some("protected branch".into()), ..Outcome::default() };
    for outcome in
        [created(1), turned_down, Outcome { unsent: true, ..Outcome::default() }, Outcome::default()]
    {
        intend(&log, "/write").finish(&outcome).unwrap();
    }
    let log = host.open(&fs::read(file).unwrap());
    let statuses: Vec<_> =
        calls(&log).iter().map(|call| ocsf(log.verification(), call)["status"].take()).collect();
    assert_eq!(statuses, ["Success", "Failure", "Failure", "Unknown"]);
}

#[test]
fn markdown_keeps_outside_text_in_one_code_span() {
    let log = refusals_of(&["/`` | ![x](https://a.test) @team\n# <b>"]);
    let mut report = Report::new().unwrap();
    report.add_log(&log);
    report.add_call(&calls(&log)[0]).unwrap();
    let mut page = Vec::new();
    report.write_markdown(&mut page).unwrap();
    let row = r"| ` no-rule ` | 1 | ``` PATCH /`` \u{7c} ![x](https://a.test) @team\n# <b> ``` |";
    assert!(str::from_utf8(&page).unwrap().lines().any(|line| line == row));
}

#[test]
fn the_report_opens_with_what_deserves_a_look() {
    let host = Host::new();
    let (log, file) = host.start();
    let strangers = ["<b>mallory</b> in acme/app".to_owned()];
    log.record(&Entry { strangers: &strangers, ..read("/issues/1") }).unwrap();
    for host in ["192.0.2.1", "2001:db8::1", "example.com"] {
        let (kind, decision) = (Kind::Tunnel, Decision::Refuse);
        log.record(&Entry { kind, host, decision, reason: Some("host"), ..read("") }).unwrap();
    }
    log.close(Some(0)).unwrap();
    let (log, mut report) = (host.open(&fs::read(file).unwrap()), Report::new().unwrap());
    report.add_log(&log);
    calls(&log).iter().for_each(|call| report.add_call(call).unwrap());
    let concerns = report.summary()["concerns"].take();
    let found: Vec<_> =
        concerns.as_array().unwrap().iter().map(|it| format!("{} {}", it["topic"], it["count"])).collect();
    assert_eq!(found, [r#""direct-address" 2"#, r#""strangers-text" 1"#]);

    let mut page = Vec::new();
    report.write_html(&mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert!(
        page.find("mallory").unwrap() < page.find(r#"id="verdict""#).unwrap() && !page.contains("<b>mallory")
    );
}

#[test]
fn a_tunnel_is_read_back_once_and_in_order_with_its_bytes() {
    let host = Host::new();
    let (log, file) = host.start();
    let meter = log.tunnel(&Entry { kind: Kind::Tunnel, ..read("") }).unwrap();
    log.record(&read("/meanwhile")).unwrap();
    meter.sent.store(7, std::sync::atomic::Ordering::Relaxed);
    drop(meter);
    log.close(Some(0)).unwrap();
    let sent: Vec<_> =
        calls(&host.open(&fs::read(file).unwrap())).iter().map(|it| Some(it.traffic?.sent)).collect();
    assert_eq!(sent, [Some(7), None]);
}
