//! Requests and responses, as the parts of the stand-in see them.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// A whole request, with the differences between GitHub's editions taken out.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub host: String,
    pub service: Service,
    /// Still encoded, and without Enterprise Server's prefix.
    pub path: String,
    pub raw_query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The part of GitHub that a request is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Api,
    Web,
    Uploads,
    Raw,
    Codeload,
    /// The target of a signed URL.
    Storage,
    /// Not GitHub at all.
    Other,
}

pub type Response = http::Response<Bytes>;

impl Request {
    /// A request with an empty body.
    pub fn new(head: http::request::Parts) -> Self {
        let authority = head.uri.host().or_else(|| head.headers.get("host")?.to_str().ok());
        let host = authority.and_then(|text| text.split(':').next()).unwrap_or_default().to_lowercase();
        let (service, path) = locate(&host, head.uri.path());
        let (path, raw_query) = (path.into(), head.uri.query().unwrap_or_default().into());
        Self {
            method: head.method,
            host,
            service,
            path,
            raw_query,
            headers: head.headers,
            body: Bytes::new(),
        }
    }

    /// The path's segments, decoded.
    pub fn segments(&self) -> Vec<String> {
        let segments = self.path.split('/').filter(|segment| !segment.is_empty());
        segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into()).collect()
    }

    /// A parameter of the query, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.raw_query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body, or `null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The credential in `Authorization`, whichever scheme carries it.
    pub fn credential(&self) -> Option<String> {
        let (scheme, value) = self.header("authorization")?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return Some(value.into());
        }
        let pair = String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?;
        Some(pair.split_once(':')?.1.into())
    }

    /// Where the REST API is, in the edition that was asked.
    pub fn api_url(&self) -> String {
        match self.site() {
            ENTERPRISE_SERVER => format!("https://{ENTERPRISE_SERVER}/api/v3"),
            site => format!("https://api.{site}"),
        }
    }

    /// Where pages and git are, in the edition that was asked.
    pub fn web_url(&self) -> String {
        format!("https://{}", self.site())
    }

    fn site(&self) -> &'static str {
        [ENTERPRISE_SERVER, DATA_RESIDENCY]
            .into_iter()
            .find(|site| self.host.ends_with(site))
            .unwrap_or("github.com")
    }
}

/// A response with this content.
pub fn respond(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response {
    let head = http::Response::builder().status(status).header("content-type", content_type);
    head.body(body.into()).expect("the status and the type are valid")
}

/// A response with a JSON body.
pub fn json(status: u16, body: &Value) -> Response {
    respond(status, "application/json; charset=utf-8", body.to_string())
}

/// An error in GitHub's form.
pub fn error(status: u16, message: &str) -> Response {
    json(status, &json!({ "message": message, "status": status.to_string() }))
}

/// The same response with a header set.
pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().expect("the value is valid"));
    response
}

fn locate<'p>(host: &str, path: &'p str) -> (Service, &'p str) {
    let service = match host {
        ENTERPRISE_SERVER => {
            let prefixed = |(prefix, service)| Some((service, path.strip_prefix(prefix)?));
            return ENTERPRISE_PREFIXES.into_iter().find_map(prefixed).unwrap_or((Service::Web, path));
        }
        "api.github.com" | "api.acme.ghe.com" => Service::Api,
        "github.com" | "gist.github.com" | "lfs.github.com" | DATA_RESIDENCY => Service::Web,
        "uploads.github.com" | "uploads.acme.ghe.com" => Service::Uploads,
        "raw.githubusercontent.com" => Service::Raw,
        "media.githubusercontent.com" => return (Service::Raw, path.trim_start_matches("/media")),
        "codeload.github.com" => Service::Codeload,
        _ if STORAGE_DOMAINS.iter().any(|domain| host.ends_with(domain)) => Service::Storage,
        _ => Service::Other,
    };
    (service, path)
}

pub const ENTERPRISE_SERVER: &str = "github.example.com";
const DATA_RESIDENCY: &str = "acme.ghe.com";
const STORAGE_DOMAINS: [&str; 3] = [".githubusercontent.com", ".s3.amazonaws.com", ".blob.core.windows.net"];
const ENTERPRISE_PREFIXES: [(&str, Service); 6] = [
    ("/api/v3", Service::Api),
    ("/api/uploads", Service::Uploads),
    ("/api", Service::Api),
    ("/raw", Service::Raw),
    ("/_services/pipelines", Service::Storage),
    ("/_codeload", Service::Codeload),
];
