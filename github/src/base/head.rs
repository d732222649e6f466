//! What holds for the query and headers of every request, whichever protocol it carries.

use percent_encoding::percent_decode_str;
use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Finding, Reason, Refusal, Request};

/// Refuses what could make GitHub carry out another request than the one judged.
pub(crate) fn check(request: &mut Request) -> Result<(), Refusal> {
    let is_override =
        |name: &str| name.starts_with(['x', 'X']) && OVERRIDES.contains(&name.replace('_', "-").as_str());
    if let Some(name) = request.headers.keys().find(|name| is_override(name.as_str())) {
        return Err(Refusal::malformed(format!(
            "The header {name} is not passed on. Use the real method and path."
        )));
    }
    let is_routing =
        |name: &&http::HeaderName| name.as_str().starts_with("x-forwarded-") || *name == "forwarded";
    while let Some(name) = request.headers.keys().find(is_routing).cloned() {
        request.headers.remove(name);
    }
    // Some servers also split a query at `;`.
    for pair in request.path_and_query.query().unwrap_or_default().split(['&', ';']) {
        match &*percent_decode_str(pair.split('=').next().unwrap_or_default()).decode_utf8_lossy() {
            "_method" => {
                return Err(Refusal::malformed(
                    "The parameter _method is not passed on. Use the real method.",
                ));
            }
            "access_token" | "client_secret" => {
                let message = "The query holds a credential. Send your own, in the Authorization header.";
                return Err(Refusal::new(Reason::ForeignCredential, message));
            }
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn scan_address(scanner: &Scanner, request: &Request, findings: &mut Vec<Finding>) {
    let address = request.path_and_query.as_str().replace('+', " ");
    let decoded: std::borrow::Cow<'_, [u8]> = percent_decode_str(&address).into();
    findings.extend(scanner.scan(&decoded, "the URL"));
}

pub(crate) fn scan_headers(scanner: &Scanner, request: &Request, findings: &mut Vec<Finding>) {
    for value in request.headers.values() {
        findings.extend(scanner.scan(value.as_bytes(), "a header"));
    }
}

const OVERRIDES: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];
