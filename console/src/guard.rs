//! Keeps other sites from using the console through an approver's browser.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::reply::Problem;

/// Where browsers find the console.
#[derive(Clone)]
pub struct Site {
    /// The origin that the policy names.
    named: Option<String>,
    address: SocketAddr,
    pub is_secure: bool,
}

impl Site {
    pub fn new(named: Option<url::Url>, address: SocketAddr) -> Self {
        let is_secure = named.as_ref().is_some_and(|url| url.scheme() == "https");
        Self { named: named.map(|url| url.origin().ascii_serialization()), address, is_secure }
    }

    /// The page's address, with no slash at its end.
    pub fn url(&self) -> String {
        self.named.clone().unwrap_or_else(|| self.origin(&self.address.to_string()))
    }

    /// Cookies know no ports, so two consoles of one machine need two names.
    pub fn cookie_name(&self, purpose: &str) -> String {
        format!("{}sandbox-{purpose}-{}", if self.is_secure { "__Host-" } else { "" }, self.address.port())
    }

    fn origin(&self, authority: &str) -> String {
        format!("http{}://{authority}", if self.is_secure { "s" } else { "" })
    }

    fn admit(&self, method: &Method, headers: &HeaderMap) -> Result<(), Problem> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let origin = self.origin(&host.to_ascii_lowercase());
        // Any other name may be a stranger's that was pointed at this machine. Any port may be a forwarded one.
        if !self.named.as_ref().map_or_else(|| is_loopback(host), |named| *named == origin) {
            return Err(Problem::forbidden(format!(
                "This console answers only at {}. To use another address, set `url` under [console].",
                self.url()
            )));
        }
        match headers.get(ORIGIN) {
            Some(sender) if *sender == origin => Ok(()),
            None if method.is_safe() => Ok(()),
            _ => Err(Problem::forbidden("Only the console's own page may send this.")),
        }
    }
}

/// Checks `Host` and `Origin`, and tells the browser what the reply may not do.
pub async fn check(State(site): State<Site>, request: Request, next: Next) -> Response {
    let mut reply = match site.admit(request.method(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let headers = reply.headers_mut();
    headers.entry(CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(CONTENT_POLICY));
    for (name, value) in RESTRICTIONS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    reply
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}

/// With no trusted type, no script can turn text into markup, not even the page's own.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const RESTRICTIONS: [(&str, &str); 6] = [
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];
