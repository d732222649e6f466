//! Raw files, archives and release assets by their web addresses, and redirects to signed URLs.

use http::header::LOCATION;
use http::response::Parts;
use http::{HeaderMap, Method};
use sandbox_policies::Operation;
use sandbox_policies::call::{Action, Body, Call, Place, Protocol, Reason, Refusal, Request, is_object_id};
use sandbox_policies::judge::Permit;
use url::form_urlencoded;

use crate::base::context::Context;
use crate::base::hosts::Service;
use crate::base::path::{Path, encode, split_web_path};
use crate::base::signed::Transfer;
use crate::operation::effects::present_name;

/// Reads a download as the REST call that gives the same bytes, so that one rule covers both.
pub(crate) fn read(service: Service, path: &str, mut request: Request) -> Result<Call, Refusal> {
    let (repository, route) = split_web_path(path)?;
    let route: Vec<&str> = route.iter().map(String::as_str).collect();
    let is_read = matches!(request.method, Method::GET | Method::HEAD);
    let Some((operation, below)) = classify(service, &route).filter(|_| is_read) else {
        let message = "Of GitHub's pages, only issues, pull requests, commits, files and releases are served. Use the API.";
        return Err(Refusal::new(Reason::NoRule, message));
    };
    let query = request.path_and_query.query().unwrap_or_default();
    if form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name == "token") {
        let message = "The URL holds a token that GitHub did not hand out in this run. Leave it out.";
        return Err(Refusal::new(Reason::ForeignCredential, message));
    }

    let full = request.path_and_query.path();
    let canonical = format!("{}{}", &full[..full.len() - path.len()], Path::parse(path)?);
    request.path_and_query = canonical.try_into().map_err(|_| Refusal::malformed("The URL is too long."))?;
    request.body = Body::Empty;
    let below: String =
        below.iter().flat_map(|part| part.split('/')).map(|it| format!("/{}", encode(it))).collect();
    let path = (!below.is_empty()).then(|| format!("/repos/{repository}{below}"));
    let action =
        Action::new(operation, Place::Repository(repository.clone())).with(present_name(&repository));
    Ok(Call { path, ..Call::new(request, Protocol::Web, vec![action]) })
}

/// The operation, and its REST path below the repository. With no path, rules must admit every one.
fn classify<'a>(service: Service, route: &[&'a str]) -> Option<(Operation, Vec<&'a str>)> {
    use Service::{Codeload, Media, Raw, Web};

    let archive = |is_zip, revision: &[&'a str]| {
        let (operation, name) = if is_zip { (ZIPBALL, "zipball") } else { (TARBALL, "tarball") };
        Some((operation, [&[name], without_prefix(revision)].concat()))
    };
    match (service, route) {
        (Raw | Media, file) | (Web, ["raw", file @ ..]) => {
            // A branch's name may hold slashes, so only after an id is it certain where the file's path starts.
            let (revision, path) = file.split_first()?;
            Some((CONTENT, if is_object_id(revision) { [&["contents"], path].concat() } else { Vec::new() }))
        }
        (Codeload, ["tar.gz" | "legacy.tar.gz", revision @ ..]) | (Web, ["tarball", revision @ ..]) => {
            archive(false, revision)
        }
        (Codeload, ["zip" | "legacy.zip", revision @ ..]) | (Web, ["zipball", revision @ ..]) => {
            archive(true, revision)
        }
        (Web, ["archive", folders @ .., file]) => {
            let name = file.strip_suffix(".zip").or(file.strip_suffix(".tar.gz"))?;
            archive(file.ends_with(".zip"), &[folders, &[name]].concat())
        }
        (Web, ["releases", "download", _, .., name] | ["releases", "latest", "download", name]) => {
            Some((ASSET, vec!["releases", "assets", name]))
        }
        _ => None,
    }
}

fn without_prefix<'a, 'b>(revision: &'a [&'b str]) -> &'a [&'b str] {
    if let ["refs", "heads" | "tags", short @ ..] = revision { short } else { revision }
}

/// Admits the signed URL that a download redirects to. No other call's redirect opens a way out.
pub(crate) fn notice(context: &Context, permit: &Permit, head: &Parts) {
    let is_download =
        |operation: Operation| operation.name().contains("/download-") || REDIRECTING.contains(&operation);
    let request = permit.request();
    let is_attachment = || {
        request.host == context.hosts.web_host()
            && request.path_and_query.path().starts_with("/user-attachments/")
    };
    let is_first_step =
        permit.call().protocol != Protocol::Signed && permit.operation().is_some_and(is_download);
    if !head.status.is_redirection() || !is_first_step && !is_attachment() {
        return;
    }
    let Some(url) = head.headers.get(LOCATION).and_then(|location| location.to_str().ok()) else { return };
    // An address that we can judge by itself is judged so, unless it is signed.
    let is_signed = match context.hosts.locate_url(url) {
        None => true,
        Some((Service::Api | Service::Graphql | Service::Uploads, _)) => false,
        Some((_, target)) => {
            target.contains("token=") || ["/storage/", "/_services/"].iter().any(|it| target.starts_with(it))
        }
    };
    if is_signed {
        context.signed.admit(permit, url, None, Transfer::Download, HeaderMap::new());
    }
}

const CONTENT: Operation = Operation::named("repos/get-content");
const TARBALL: Operation = Operation::named("repos/download-tarball-archive");
const ZIPBALL: Operation = Operation::named("repos/download-zipball-archive");
const ASSET: Operation = Operation::named("repos/get-release-asset");
/// The downloads whose names do not say so.
const REDIRECTING: [Operation; 5] = [
    CONTENT,
    ASSET,
    Operation::named("code-scanning/get-codeql-database"),
    Operation::named("dependency-graph/fetch-sbom-report"),
    Operation::named("migrations/get-archive-for-authenticated-user"),
];
