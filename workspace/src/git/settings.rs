//! Which git settings cross the fence, in either direction. What no list names stays where it is.

use url::Url;

use super::config::{Config, Setting};
use crate::environment::Secrets;

/// What the agent may see of a configuration: no credential, and nothing that works only on the host.
pub fn for_agent(config: &Config, secrets: &Secrets) -> Config {
    let is_shortcut = |setting: &Setting| {
        let is_reachable = |base: &String| base.starts_with("https://") || base.starts_with('/');
        setting.is_among(&["url.*.insteadof"]) && setting.subsection.as_ref().is_some_and(is_reachable)
    };
    let shown = config.0.iter().filter(|setting| {
        (setting.is_among(INERT) || setting.is_among(SHOWN) || is_shortcut(setting))
            && !setting.is_among(HOST_ONLY)
    });
    // An alias may have any name, `pass` or `key` among them.
    let is_secret =
        |it: &Setting| secrets.include(if it.section == "alias" { "" } else { &it.name }, &it.value);
    let shown = shown.map(|setting| Setting { value: public_url(&setting.value), ..setting.clone() });
    Config(shown.filter(|setting| !holds_credential(setting) && !is_secret(setting)).collect())
}

/// Whether the host's git may see this setting, though the agent wrote it.
pub fn is_inert(setting: &Setting) -> bool {
    if setting.is_among(NAMES_A_REMOTE) {
        return is_plain_remote(&setting.value) && !has_credential(&setting.value);
    }
    setting.is_among(INERT)
}

/// Whether the host and the view keep this setting in step.
pub fn is_followed(setting: &Setting) -> bool {
    setting.is_among(SPARSE)
        || setting.is_among(&["branch", "remote", "submodule"])
            && setting.subsection.is_some()
            && !setting.is_among(HOST_ONLY)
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

/// Settings with which git runs no program and writes nowhere else.
const INERT: &[&str] = &[
    "add",
    "advice",
    "am",
    "apply",
    "author",
    "blame",
    "checkout",
    "clean",
    "color",
    "column",
    "committer",
    "feature",
    "grep",
    "i18n",
    "index",
    "log",
    "notes",
    "pack",
    "rerere",
    "revert",
    "stash",
    "status",
    "user",
    "versionsort",
    "worktree",
    "branch.autosetupmerge",
    "branch.autosetuprebase",
    "branch.sort",
    "branch.*.description",
    "branch.*.merge",
    "branch.*.rebase",
    "branch.*.vscode-merge-base",
    "branch.*.gh-merge-base",
    "commit.gpgsign",
    "commit.verbose",
    "tag.gpgsign",
    "core.abbrev",
    "core.autocrlf",
    "core.bare",
    "core.compression",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.longpaths",
    "core.precomposeunicode",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.safecrlf",
    "core.sharedrepository",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.splitindex",
    "core.symlinks",
    "core.untrackedcache",
    "core.whitespace",
    "diff.algorithm",
    "diff.renames",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
    "fetch.prune",
    "filter.*.required",
    "gc.auto",
    "gc.autodetach",
    "init.defaultbranch",
    "maintenance.auto",
    "lfs.repositoryformatversion",
    "lfs.*.access",
    "lfs.*.locksverify",
    "merge.conflictstyle",
    "merge.ff",
    "pull.ff",
    "pull.rebase",
    "push.autosetupremote",
    "push.default",
    "rebase.autosquash",
    "rebase.autostash",
    "receive.denycurrentbranch",
    "remote.*.fetch",
    "remote.*.gh-resolved",
    "remote.*.mirror",
    "remote.*.partialclonefilter",
    "remote.*.promisor",
    "remote.*.prune",
    "remote.*.tagopt",
    "submodule.active",
    "submodule.recurse",
    "submodule.*.active",
    "submodule.*.branch",
];

/// Further sections that git inside gets. What they run, it runs inside.
const SHOWN: &[&str] = &[
    "alias",
    "branch",
    "clone",
    "commit",
    "core",
    "diff",
    "extensions",
    "fetch",
    "format",
    "gc",
    "hook",
    "hooks",
    "init",
    "lfs",
    "mailmap",
    "merge",
    "pretty",
    "protocol",
    "pull",
    "push",
    "rebase",
    "remote",
    "submodule",
    "tag",
    "trailer",
];

/// These lead to the user's keys, screen, daemons or files, or are set anew inside.
const HOST_ONLY: &[&str] = &[
    "commit.gpgsign",
    "commit.template",
    "push.gpgsign",
    "tag.forcesignannotated",
    "tag.gpgsign",
    "user.signingkey",
    "blame.ignorerevsfile",
    "diff.external",
    "diff.orderfile",
    "init.templatedir",
    "core.askpass",
    "core.attributesfile",
    "core.editor",
    "core.excludesfile",
    "core.fsmonitor",
    "core.gitproxy",
    "core.pager",
    "filter",
    "core.splitindex",
    "core.sshcommand",
    "extensions.refstorage",
    "remote.*.proxy",
];

/// What `git sparse-checkout` sets.
pub const SPARSE: &[&str] =
    &["core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "extensions.worktreeconfig"];

const NAMES_A_REMOTE: &[&str] = &[
    "remote.*.url",
    "remote.*.pushurl",
    "remote.pushdefault",
    "branch.*.remote",
    "branch.*.pushremote",
    "submodule.*.url",
    "extensions.partialclone",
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
    fn nothing_that_runs_a_program_is_inert() {
        for (key, value, inert) in [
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
            assert_eq!(is_inert(&Setting::new(key, value)), inert, "{key} = {value}");
        }
    }
}
