//! Settings that do what they say, and that a reviewer should look at twice.

use std::path::Path;

use super::rule::{List, Target};
use super::{Agent, ApprovalMode, Choice, HiddenText, Risk, Secrets};
use crate::ceiling::resolve;
use crate::{Operation, wildcards};

impl Agent {
    /// One sentence for each risk.
    pub fn risks(&self) -> Vec<String> {
        let mut risks = self.risks_on_github();
        for (key, path) in
            self.read.iter().map(|it| ("read", it)).chain(self.write.iter().map(|it| ("write", it)))
        {
            let own = resolve(path);
            let touches = |other: &Path| other.starts_with(&own) || own.starts_with(other);
            if let Some(secrets) = HOLDING_SECRETS.iter().find(|it| touches(&resolve(it))) {
                risks.push(format!("`{key}` has {path}, which exposes the credentials in {secrets}"));
            }
        }
        for name in &self.env {
            if SECRET_NAMES.iter().any(|pattern| wildcards::matches(pattern, &name.to_ascii_uppercase())) {
                risks.push(format!(
                    "`env` hands the agent {name}; under [credentials] it could use a key without seeing it"
                ));
            }
        }
        let loosened = [
            (
                self.read_hosts.written().iter().any(|it| it.trim() == "*"),
                "`read_hosts` has *: data can leave in an address",
            ),
            (self.secrets == Secrets::Allow, "`secrets = \"allow\"` lets keys and tokens be sent"),
            (
                self.hidden_text == HiddenText::Keep,
                "`hidden_text = \"keep\"` delivers orders that people cannot see",
            ),
        ];
        risks.extend(loosened.into_iter().filter(|(applies, _)| *applies).map(|(_, risk)| risk.to_owned()));
        for (word, _) in Risk::ALL.iter().filter(|(_, risk)| !self.always_ask.contains(risk)) {
            risks.push(format!("`always_ask` leaves out {word}"));
        }
        risks
    }

    fn risks_on_github(&self) -> Vec<String> {
        let mut risks = Vec::new();
        let any_owner = self.readable.patterns().iter().find(|it| it.starts_with("*/"));
        risks.extend(
            any_owner.map(|pattern| {
                format!("{pattern} reaches the repositories of every owner that the token does")
            }),
        );
        let is_wide = |target: &Target| match target {
            Target::Path { segments, .. } => {
                segments.iter().take(2).any(|it| it == "**")
                    || segments.starts_with(&["repos".into(), "*".into()])
            }
            _ => false,
        };
        for (rule, _) in self
            .rules
            .written(List::Allow)
            .iter()
            .filter(|(_, it)| !self.readable.is_bounded() && is_wide(it))
        {
            risks.push(format!(
                "with no `repos`, `{}` reaches every repository that the token does",
                rule.text()
            ));
        }

        let operations = self.rules.operations();
        let names = |is_meant: &dyn Fn(Operation) -> bool| {
            let names: Vec<_> = operations.iter().filter(|it| is_meant(**it)).map(|it| it.name()).collect();
            let more = if names.len() > LISTED {
                format!(" and {} more", names.len() - LISTED)
            } else {
                String::new()
            };
            (!names.is_empty()).then(|| names[..names.len().min(LISTED)].join(", ") + &more)
        };
        let is_grave = |it: Operation| it.is_write() && it.is_sensitive();
        risks.extend(
            names(&is_grave)
                .map(|names| format!("it admits {names}, which can destroy or give away a repository")),
        );
        let is_unwatched = |it: Operation| {
            let matters = any_owner.is_some() && it.is_write() || is_grave(it) || HARD_TO_UNDO.contains(&it);
            matters && self.approval.weakest(it) == ApprovalMode::Skip
        };
        risks.extend(names(&is_unwatched).map(|names| format!("approval is `skip` for {names}")));

        if let Some(branch) = ["main", "master"].into_iter().find(|branch| self.may_write_branch(branch)) {
            risks.push(format!("`branches` lets the agent write {branch}, with no pull request"));
        }
        if self.branches.is_bounded() && !self.protected_files.covers(".github/workflows/ci.yml") {
            risks.push("`protected_files` leaves out workflows, through which an agent can get the repository's secrets".into());
        }
        risks
    }
}

const LISTED: usize = 5;
const HARD_TO_UNDO: [Operation; 2] =
    [Operation::named("pulls/merge"), Operation::named("repos/create-release")];
const HOLDING_SECRETS: [&str; 14] = [
    "~/.ssh",
    "~/.aws",
    "~/.azure",
    "~/.config/gcloud",
    "~/.config/gh",
    "~/.docker",
    "~/.git-credentials",
    "~/.gnupg",
    "~/.kube",
    "~/.local/state/sandbox",
    "~/.netrc",
    "~/.npmrc",
    "~/.pypirc",
    "/run/docker.sock",
];
const SECRET_NAMES: [&str; 5] = ["*TOKEN", "*SECRET*", "*PASSWORD*", "*_KEY", "SSH_AUTH_SOCK"];

#[cfg(test)]
mod tests {
    use crate::{Additions, Policy};

    fn risks(keys: &str) -> Vec<String> {
        Policy::parse("p", format!("[agents.a]\n{keys}"), &Additions::default()).unwrap().agents["a"].risks()
    }

    #[test]
    fn an_ordinary_policy_has_no_risk() {
        let keys = "repos = ['acme/*']\npresets = ['coding-agent', 'issue-triage']\nbranches = ['agent/*']\n\
                    approval = 'skip'\nread = ['~/notes']\nenv = ['EDITOR']\nhosts = ['db.test:5432']";
        assert_eq!(risks(keys), [""; 0]);
    }

    #[test]
    fn each_risk_is_named() {
        for (keys, word) in [
            ("repos = ['*/*']", "every owner"),
            ("allow = ['GET /**']", "every repository"),
            ("repos = ['a/b']\nallow = ['repos/delete']", "repos/delete"),
            (
                "repos = ['a/b']\nallow = ['pulls/merge']\napproval = { 'pulls/merge' = { mode = 'skip', repos = ['a/b'] } }",
                "`skip`",
            ),
            ("read = ['~/.ssh/id_ed25519']", "~/.ssh"),
            ("write = ['~/x/..']", "~/.ssh"),
            ("branches = ['*']", "main"),
            ("branches = ['a']\nprotected_files = []", "workflows"),
            ("env = ['GH_TOKEN']", "GH_TOKEN"),
            ("read_hosts = ['*']", "read_hosts"),
            ("secrets = 'allow'", "secrets"),
            ("always_ask = ['remote-images', 'startup-files']", "private-to-public"),
        ] {
            assert!(matches!(&risks(keys)[..], [only] if only.contains(word)), "{keys}: {:?}", risks(keys));
        }
    }
}
