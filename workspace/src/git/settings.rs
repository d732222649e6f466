//! Which git settings cross the fence, in either direction. All lists are allow-lists.

use url::Url;

use super::config::{Config, Setting};

/// What the agent may see of a repository's configuration: no credential, no command.
pub fn for_agent(config: &Config) -> Config {
    let shown = config.0.iter().filter(|setting| {
        [FORMAT, REMOTES, PREFERENCES, &["core.worktree", "extensions.worktreeconfig"]]
            .iter()
            .any(|list| setting.is_among(list))
    });
    Config(shown.map(|setting| Setting { value: public_url(&setting.value), ..setting.clone() }).collect())
}

/// Whether the host's git may see this setting, though the agent wrote it.
pub fn is_harmless(setting: &Setting) -> bool {
    if setting.is_among(NAMES_A_REMOTE) {
        return is_plain_remote(&setting.value);
    }
    [FORMAT, REMOTES, PREFERENCES, &["extensions.refstorage", "lfs.repositoryformatversion", "lfs.*.access"]]
        .iter()
        .any(|list| setting.is_among(list))
}

/// Whether the setting looks as if it held a credential.
pub fn holds_credential(setting: &Setting) -> bool {
    ["extraheader", "password", "token", "smtppass"].contains(&setting.name.as_str())
        || setting.subsection.iter().chain([&setting.value]).any(|text| has_credential(text))
}

/// A remote's URL without its credential, and over HTTPS if it names GitHub by an SSH alias. Other
/// text is returned as it is.
pub fn public_url(text: &str) -> String {
    if let Ok(mut url) = Url::parse(text)
        && has_credential(text)
    {
        let _ = url.set_password(None);
        let _ = url.set_username("");
        url.set_query(None);
        return url.into();
    }
    let alias = text.split_once(':').filter(|(host, path)| !host.contains('/') && !path.starts_with("//"));
    match alias.map(|(host, path)| (host.rsplit('@').next().unwrap_or(host), path)) {
        Some((host, path)) if is_github_alias(host) && !text.starts_with("git@github.com:") => {
            format!("https://github.com/{}", path.trim_start_matches('/'))
        }
        _ => text.to_owned(),
    }
}

/// People with several accounts call them `github-work` or `github.com-work` in `~/.ssh/config`.
fn is_github_alias(host: &str) -> bool {
    let rest = host.strip_prefix("github.com").or_else(|| host.strip_prefix("github"));
    rest.is_some_and(|rest| !rest.contains('.') && (rest.is_empty() || rest.starts_with(['-', '_'])))
}

/// Over HTTP, a token may stand in place of the user's name.
fn has_credential(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        url.password().is_some()
            || url.scheme().starts_with("http") && (!url.username().is_empty() || url.query().is_some())
    })
}

/// A remote's name, a path, or a URL that git handles itself and not through a helper program.
fn is_plain_remote(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme);
    scheme.is_none_or(|scheme| ["https", "http", "ssh", "file"].contains(&scheme))
        && !text.starts_with('-')
        && !text.contains("::")
        && !text.contains(char::is_control)
}

/// How the repository is stored and checked out.
const FORMAT: &[&str] = &[
    "core.repositoryformatversion",
    "core.bare",
    "core.filemode",
    "core.ignorecase",
    "core.symlinks",
    "core.precomposeunicode",
    "core.logallrefupdates",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "index.sparse",
    "extensions.objectformat",
    "extensions.partialclone",
    "extensions.relativeworktrees",
];

/// Where commits come from and go to.
const REMOTES: &[&str] = &[
    "remote.*.url",
    "remote.*.pushurl",
    "remote.*.fetch",
    "remote.*.tagopt",
    "remote.*.promisor",
    "remote.*.partialclonefilter",
    "remote.*.gh-resolved",
    "remote.pushdefault",
    "branch.*.remote",
    "branch.*.pushremote",
    "branch.*.merge",
    "branch.*.rebase",
    "submodule.active",
    "submodule.*.active",
    "submodule.*.url",
];

const NAMES_A_REMOTE: &[&str] = &[
    "remote.*.url",
    "remote.*.pushurl",
    "remote.pushdefault",
    "branch.*.remote",
    "branch.*.pushremote",
    "submodule.*.url",
    "extensions.partialclone",
];

/// Who the user is and how they like git to behave.
pub const PREFERENCES: &[&str] = &[
    "user.name",
    "user.email",
    "author.name",
    "author.email",
    "committer.name",
    "committer.email",
    "core.autocrlf",
    "core.eol",
    "init.defaultbranch",
    "pull.rebase",
    "pull.ff",
    "push.default",
    "push.autosetupremote",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_credentials_and_aliases() {
        for (given, shown) in [
            ("https://x-access-token:secret@github.com/a/b.git", "https://github.com/a/b.git"),
            ("https://secret@github.com/a/b", "https://github.com/a/b"),
            ("https://example.com/a?token=secret", "https://example.com/a"),
            ("git@github.com:a/b.git", "git@github.com:a/b.git"),
            ("git@github-work:a/b.git", "https://github.com/a/b.git"),
            ("org-12@github.com:a/b.git", "https://github.com/a/b.git"),
            ("git@github.example.com:a/b.git", "git@github.example.com:a/b.git"),
            ("ssh://git@example.com/a", "ssh://git@example.com/a"),
            ("+refs/heads/*:refs/remotes/origin/*", "+refs/heads/*:refs/remotes/origin/*"),
        ] {
            assert_eq!(public_url(given), shown);
        }
    }

    #[test]
    fn nothing_that_runs_a_program_is_harmless() {
        for (key, value, harmless) in [
            ("remote.origin.url", "https://github.com/a/b", true),
            ("branch.main.remote", "origin", true),
            ("remote.origin.url", "ext::sh -c evil", false),
            ("branch.main.remote", "evil://x", false),
            ("remote.origin.uploadpack", "evil", false),
            ("submodule.a.update", "!evil", false),
            ("core.fsmonitor", "evil", false),
            ("core.worktree", "/", false),
            ("include.path", "evil", false),
        ] {
            let mut config = Config::default();
            config.add(key, value);
            assert_eq!(is_harmless(&config.0[0]), harmless, "{key} = {value}");
        }
    }
}
