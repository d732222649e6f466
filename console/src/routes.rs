//! The console's addresses.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use sandbox_policies::agent_name;
use sandbox_state::approvals::{Choice, PRESENCE};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::access::Person;
use crate::console::Console;
use crate::digest::digest;
use crate::guard;
use crate::reply::{Problem, ProblemPage, Reply, shown};
use crate::server::Listener;

type Shared = State<Arc<Console>>;

/// Answers browsers until it is dropped.
pub async fn serve(console: Arc<Console>, listener: Listener) {
    listener.serve(all(console)).await;
}

fn all(console: Arc<Console>) -> Router {
    let file = |routes: Router<_>, (path, kind, contents): (&str, &'static str, &'static str)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], contents) }))
    };
    FILES
        .into_iter()
        .fold(Router::new(), file)
        .route("/", get(Html(PAGE)))
        .route("/login", get(login))
        .route("/callback", get(callback))
        .route("/reports/{id}", get(report))
        .route("/api/logout", post(logout))
        .route("/api/state", get(state))
        .route("/api/requests/{id}", get(request).post(answer))
        .route("/api/deny", post(deny))
        .route("/api/running", get(running))
        .route("/api/history", get(history))
        .route("/api/suspend", post(suspend))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(console.site.clone(), guard::check))
        .with_state(console)
}

impl FromRequestParts<Arc<Console>> for Person {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Problem> {
        console.gate.person(&parts.headers)
    }
}

async fn login(State(console): Shared, uri: Uri) -> Result<Response, ProblemPage> {
    // After its link is used, the page still works for whoever used it, and tells anyone else what to do.
    let used = || (StatusCode::FORBIDDEN, Html(PAGE)).into_response();
    Ok(console.gate.log_in(&parameter(&uri, "token")).await?.unwrap_or_else(used))
}

async fn callback(State(console): Shared, headers: HeaderMap, uri: Uri) -> Result<Response, ProblemPage> {
    Ok(console.gate.come_back(&headers, &parameter(&uri, "state"), parameter(&uri, "code")).await?)
}

async fn logout(State(console): Shared, _: Person, headers: HeaderMap) -> Reply {
    console.gate.log_out(&headers).map(|()| shown(json!({})))
}

/// Waits until the state differs from the revision `after`, or a while has passed.
async fn state(State(console): Shared, mut person: Person, headers: HeaderMap, uri: Uri) -> Reply {
    let (known, began) = (parameter(&uri, "after"), Instant::now());
    let mut changes = console.changes.subscribe();
    loop {
        console.waiting.attend().await?;
        let standings = console.access.store.standings().await?;
        let suspended: Vec<_> = standings.iter().filter(|it| it.suspended).map(|it| &it.agent).collect();
        let mut state = json!({
            "person": person.name, "waiting": console.waiting.list().await?,
            "runs": console.runs.brief(), "suspended": suspended,
        });
        let revision = digest(state.to_string());
        if revision != known || began.elapsed() >= LONGEST_WAIT {
            state["revision"] = revision.into();
            return Ok(shown(state));
        }
        // Nothing tells of what expires, or of a suspension from elsewhere.
        let _ = timeout(PRESENCE.unsigned_abs() / 3, changes.changed()).await;
        sleep(SETTLING).await;
        changes.mark_unchanged();
        person = console.gate.person(&headers)?;
    }
}

async fn request(State(console): Shared, person: Person, Path(id): Path<String>) -> Reply {
    let mut request = console.waiting.show(&id, &person).await?;
    request["context"] = console.runs.context(request["run"].as_str().unwrap_or_default());
    Ok(shown(request))
}

#[derive(Deserialize)]
struct Answer {
    digest: String,
    choice: Choice,
}

async fn answer(
    State(console): Shared,
    person: Person,
    Path(id): Path<String>,
    Json(answer): Json<Answer>,
) -> Reply {
    console.waiting.answer(&id, &answer.digest, answer.choice, &person).await.map(|()| shown(json!({})))
}

#[derive(Deserialize)]
struct Denial {
    ids: Vec<String>,
    reason: Option<String>,
}

async fn deny(State(console): Shared, person: Person, Json(denial): Json<Denial>) -> Reply {
    Ok(shown(json!({ "denied": console.waiting.deny(&denial.ids, denial.reason, &person).await? })))
}

async fn running(State(console): Shared, person: Person) -> Reply {
    Ok(shown(with_reports(console.runs.live(), &person).into()))
}

async fn history(State(console): Shared, person: Person, uri: Uri) -> Reply {
    let (runs, total) =
        console.runs.past(&parameter(&uri, "q"), parameter(&uri, "from").parse().unwrap_or(0));
    Ok(shown(json!({ "runs": with_reports(runs, &person), "total": total })))
}

async fn report(
    State(console): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Result<Response, ProblemPage> {
    let pass = digest(parameter(&uri, "pass"));
    console.gate.identify(&headers, |session| digest(session.pass(&id)) == pass)?;
    let page = tokio::task::spawn_blocking(move || console.runs.report(&id))
        .await
        .map_err(Problem::unavailable)??;
    Ok(([(CONTENT_SECURITY_POLICY, REPORT_POLICY)], Html(page)).into_response())
}

#[derive(Deserialize)]
struct Suspension {
    agent: String,
    suspended: bool,
}

async fn suspend(State(console): Shared, person: Person, Json(order): Json<Suspension>) -> Reply {
    if agent_name(&order.agent) != order.agent {
        return Err(Problem::forbidden("That is not an agent's name."));
    }
    let access = console.access.on_behalf_of(&person.name);
    let done = if order.suspended {
        access.suspend(&order.agent, false).await
    } else {
        access.resume(&order.agent).await
    };
    done.map_err(|cause| Problem::unavailable(format!("{cause:#}")))?;
    console.changes.send_replace(());
    Ok(shown(json!({})))
}

fn with_reports(mut runs: Vec<Value>, person: &Person) -> Vec<Value> {
    for run in &mut runs {
        let id = run["id"].as_str().unwrap_or_default();
        run["report"] = format!("/reports/{id}?pass={}", person.session.pass(id)).into();
    }
    runs
}

fn parameter(uri: &Uri, name: &str) -> String {
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    query.collect::<HashMap<_, _>>().remove(name).unwrap_or_default().into_owned()
}

const PAGE: &str = include_str!("../page/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/report.css", STYLE, sandbox_receipts::report::STYLE),
    ("/console.css", STYLE, include_str!("../page/console.css")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/api.js", SCRIPT, include_str!("../page/api.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/request.js", SCRIPT, include_str!("../page/request.js")),
    ("/runs.js", SCRIPT, include_str!("../page/runs.js")),
    ("/waiting.js", SCRIPT, include_str!("../page/waiting.js")),
];

/// A report brings its own policy. This adds an origin of its own, which keeps it from the page's key.
const REPORT_POLICY: &str =
    "sandbox allow-scripts allow-popups allow-popups-to-escape-sandbox; frame-ancestors 'none'";
const LARGEST_BODY: usize = 256 << 10;
/// Shorter than the half minute after which proxies commonly give up.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// One change to the store comes as several events.
const SETTLING: Duration = Duration::from_millis(10);
