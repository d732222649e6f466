//! The hosts that a project's package managers will want.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use regex::Regex;
use sandbox_github::{HostKind, Hosts};

/// The hosts that the files in `project` name, and the user's settings for the same package managers.
pub fn named_by(project: &Path, home: &Path, github: &Hosts) -> Vec<String> {
    let source = Regex::new(SOURCE).expect("the pattern is valid");
    let mut found = BTreeSet::new();
    for manager in
        MANAGERS.iter().filter(|manager| manager.files.iter().any(|file| project.join(file).is_file()))
    {
        let settings = manager.settings.iter().flat_map(|file| [project.join(file), home.join(file)]);
        let mut texts: Vec<_> =
            manager.files.iter().map(|file| project.join(file)).chain(settings).filter_map(read).collect();
        let variables = manager.variables.iter().filter_map(|name| std::env::var(name).ok());
        texts.extend(variables.map(|url| format!("registry = {url}")));

        let urls =
            texts.iter().flat_map(|text| source.captures_iter(text)).filter_map(|found| found.name("url"));
        found.extend(urls.filter_map(|url| host_of(url.as_str(), github)));
    }
    found.into_iter().collect()
}

fn read(file: impl AsRef<Path>) -> Option<String> {
    let mut bytes = Vec::new();
    let file = Some(file.as_ref()).filter(|file| file.is_file())?;
    File::open(file).ok()?.take(MOST_READ).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The entry of `hosts` that admits a URL, unless it is GitHub's or cannot be written there.
fn host_of(url: &str, github: &Hosts) -> Option<String> {
    let url = url::Url::parse(url).ok()?;
    let is_plain =
        |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let name = url.domain().filter(is_plain).filter(|&name| name != "localhost")?;
    let entry = url.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"));
    (github.classify(name) == HostKind::Other).then_some(entry)
}

struct Manager {
    /// Any of these shows that the project uses it.
    files: &'static [&'static str],
    /// In the project, or in the home.
    settings: &'static [&'static str],
    variables: &'static [&'static str],
}

const MANAGERS: &[Manager] = &[
    Manager {
        files: &[
            "package-lock.json",
            "npm-shrinkwrap.json",
            "yarn.lock",
            "pnpm-lock.yaml",
            "bun.lock",
            "package.json",
        ],
        settings: &[".npmrc", ".yarnrc", ".yarnrc.yml"],
        variables: &["NPM_CONFIG_REGISTRY", "npm_config_registry"],
    },
    Manager {
        files: &["uv.lock", "poetry.lock", "Pipfile.lock", "requirements.txt", "pyproject.toml"],
        settings: &["pip.conf", "uv.toml", ".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml"],
        variables: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX"],
    },
    Manager { files: &["Cargo.lock", "Cargo.toml"], settings: &[".cargo/config.toml"], variables: &[] },
    Manager { files: &["go.sum"], settings: &[".config/go/env"], variables: &["GOPROXY"] },
    Manager { files: &["Gemfile.lock"], settings: &[], variables: &[] },
];

/// A URL after a key that says where packages come from. Lockfiles link to home pages and sponsors too, under
/// `"url":`, so that key counts only as TOML writes it.
const SOURCE: &str = r#"(?ix)
    (?: (?: resolved | tarball | registry | registryserver | index | index[-_]url | find-links | source | remote | goproxy )
        ["']? \s* [:=\s]
      | \b url \s* = )
    \s* ["']? (?: [a-z]+ \+ )? (?<url> https?:// [^\s"',/]+ )"#;
const MOST_READ: u64 = 64 << 20;
