//! Makes every common client inside trust the run's authority, beside those that it trusts outside.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::environment::Environment;
use super::keystore::Keystore;
use super::layout::{Layout, real_path};

/// `authority` is the run's certificate, in DER.
pub fn install(authority: &[u8], has_tunnels: bool, layout: &mut Layout, environment: &mut Environment) {
    let mut system_bundles: Vec<_> =
        SYSTEM_BUNDLES.iter().filter_map(|file| fs::canonicalize(file).ok()).collect();
    let mut seen = HashSet::new();
    system_bundles.retain(|file| seen.insert(file.clone()));
    let system = system_bundles.first().and_then(|file| fs::read(file).ok()).unwrap_or_default();
    let added: Vec<_> = [authority.to_vec()].into_iter().chain(users_own(&system_bundles, layout)).collect();
    let added_text: String = added.iter().map(|certificate| pem(certificate)).collect();
    let bundle = [added_text.as_bytes(), &system].concat();

    ADDITION_VARIABLES.iter().for_each(|name| environment.set(name, ADDITIONS));

    for file in java_stores(layout) {
        // A store in another format gives way to the system's roots.
        let store = fs::read(&file).ok().and_then(|store| Keystore::parse(&store));
        let store = store.unwrap_or_else(|| Keystore::default().with("system", &certificates(&system)));
        layout.replace(&file, store.with("sandbox", &added).into_bytes());
    }
    instruct_browsers(&added, layout);
    system_bundles.retain(|file| layout.is_visible(file));
    let named = system_bundles.first().map_or(Path::new(BUNDLE), PathBuf::as_path);
    BUNDLE_VARIABLES.iter().for_each(|name| environment.set(name, named));
    // curl takes longer to parse the whole bundle than to make a call. Debian's also looks roots up in
    // /etc/ssl/certs as it needs them, which covers a host that is added during the run.
    if !has_tunnels && Path::new("/etc/debian_version").exists() {
        environment.set("CURL_CA_BUNDLE", ADDITIONS);
    }
    system_bundles.iter().skip(1).for_each(|file| layout.add_file(file, bundle.clone()));
    layout.add_file(named, bundle);
    layout.add_file(ADDITIONS, added_text);
}

/// The authorities that the user added, such as a company's. Tunnelled hosts may need them.
fn users_own(system_bundles: &[PathBuf], layout: &mut Layout) -> Vec<Vec<u8>> {
    let named = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
    let mut files: Vec<_> =
        named.iter().filter_map(|name| layout.resolve(env::var_os(name)?.as_ref()).ok()).collect();
    files.retain(|file| !system_bundles.contains(file) && file.is_file());
    files.sort();
    files.dedup();
    // The proxy trusts what one of them holds.
    files.iter().for_each(|file| layout.freeze(file));
    // Only the certificates: such a file may hold a private key too.
    files.iter().filter_map(|file| fs::read(file).ok()).flat_map(|text| certificates(&text)).collect()
}

fn certificates(text: &[u8]) -> Vec<Vec<u8>> {
    let blocks = pem::parse_many(text).unwrap_or_default().into_iter();
    blocks.filter(|block| block.tag() == LABEL).map(pem::Pem::into_contents).collect()
}

fn pem(certificate: &[u8]) -> String {
    pem::encode(&pem::Pem::new(LABEL, certificate))
}

/// Java reads no variable without announcing it on stderr, so its own files are replaced.
fn java_stores(layout: &Layout) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|folder| folder.join("java")).find(|java| java.is_file());
    let on_path = on_path.and_then(|java| Some(real_path(&java).parent()?.parent()?.to_owned()));
    let homes = on_path.into_iter().chain(env::var_os("JAVA_HOME").map(PathBuf::from));
    let mut stores: Vec<_> =
        homes.filter_map(|home| home.join("lib/security/cacerts").canonicalize().ok()).collect();
    stores.retain(|store| layout.is_visible(store));
    stores.dedup();
    stores
}

/// Chromium has its own store, and takes additions from a managed policy.
fn instruct_browsers(authorities: &[Vec<u8>], layout: &mut Layout) {
    let encoded: Vec<_> = authorities.iter().map(|certificate| BASE64_STANDARD.encode(certificate)).collect();
    let policy = serde_json::json!({ "CACertificates": encoded }).to_string();
    for (folder, browsers) in [("/etc/chromium", &[""][..]), ("/etc/opt", &["chrome", "chrome_for_testing"])]
    {
        let folder = Path::new(folder);
        if fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir()) {
            layout.empty(folder);
            for browser in browsers {
                layout.add_file(folder.join(browser).join("policies/managed/sandbox.json"), policy.clone());
            }
        }
    }
}

const LABEL: &str = "CERTIFICATE";
/// For a system that has none.
const BUNDLE: &str = "/run/sandbox/ca-bundle.pem";
const ADDITIONS: &str = "/run/sandbox/ca.pem";
const SYSTEM_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// These replace a client's roots.
const BUNDLE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
/// These add to them.
const ADDITION_VARIABLES: &[&str] = &["NODE_EXTRA_CA_CERTS", "DENO_CERT"];
