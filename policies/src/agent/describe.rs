//! An agent's policy in words for the agent, and in JSON for its receipts.

use std::fmt::Write;

use serde_json::{Value, json};

use super::rule::List;
use super::{Agent, Choice, Graphql, Rule, Secrets, UnlistedHosts};
use crate::Preset;

impl Agent {
    /// Every setting with its value, under the keys of the policy file. It holds no secret.
    pub fn effective(&self) -> Value {
        let credentials = self.credentials.iter().map(|it| {
            let mut table = match &it.sign_in[..] {
                [] => json!({ "hosts": it.hosts.written(), "env": it.env, "header": it.header.as_str() }),
                addresses => json!({ "hosts": it.hosts.written(), "sign_in": addresses }),
            };
            if it.paths.is_bounded() {
                table["paths"] = it.paths.patterns().into();
            }
            (it.name.as_str(), table)
        });
        json!({
            "profile": self.profile.as_ref().map(|profile| profile.name),
            "repos": self.repos.patterns(),
            "read_repos": self.read_repos.patterns(),
            "presets": self.presets.iter().map(Rule::text).collect::<Value>(),
            "allow": self.texts(List::Allow),
            "deny": self.texts(List::Deny),
            "branches": self.branches.patterns(),
            "protected_files": self.protected_files.patterns(),
            "secrets": self.secrets.word(),
            "hidden_text": self.hidden_text.word(),
            "approval": self.approval.to_json(),
            "approval_wait": self.approval_wait.map(|wait| format!("{}s", wait.as_secs_f64())),
            "always_ask": self.always_ask.iter().map(|risk| risk.word()).collect::<Value>(),
            "authors": self.authors.word(),
            "trusted_authors": self.trusted_authors,
            "issues": self.issue_texts(),
            "max_writes": self.max_writes.iter().map(|(it, most)| (it.name(), *most)).collect::<Value>(),
            "calls_per_hour": self.calls_per_hour,
            "graphql": self.graphql.word(),
            "public_reads": self.public_reads,
            "hosts": self.hosts.written(),
            "read_hosts": self.read_hosts.written(),
            "unlisted_hosts": self.unlisted_hosts.word(),
            "credentials": credentials.collect::<Value>(),
            "read": self.read,
            "write": self.write,
            "env": self.env,
            "hide": self.hide,
            "undo": self.undo,
            "sign_commits": self.sign_commits,
            "ports": { "host": self.host_ports, "publish": self.published_ports },
        })
    }

    /// What the agent may do, for the agent to read.
    pub fn summary(&self) -> String {
        let mut text = format!(
            "You run in a sandbox, as the agent {:?}. What is not allowed here is refused.\n\n",
            self.name
        );
        let mut line = |label: &str, value: String, when_empty: &str| {
            let _ = writeln!(text, "{label}: {}", if value.is_empty() { when_empty } else { &value });
        };
        line("Repositories", self.repos.patterns().join(", "), "those that the rules name");
        line("Repositories that you may only read", self.read_repos.patterns().join(", "), "none");
        for preset in self.presets.iter().filter_map(|rule| Preset::find(rule.text()).ok()) {
            line(&format!("Allowed by {}", preset.name), preset.rules().collect::<Vec<_>>().join(", "), "");
        }
        line("Allowed by rules", self.texts(List::Allow).join(", "), "nothing");
        line("Denied in any case", self.texts(List::Deny).join(", "), "nothing");
        line("Branches that you may write", self.branches.patterns().join(", "), "none");
        line("Files that you may not change", self.protected_files.patterns().join(", "), "none");
        line("Approval of writes", self.approval.to_json().to_string(), "");
        let risks: Vec<_> = self.always_ask.iter().map(|risk| risk.word()).collect();
        line("Writes that always need a person", risks.join(", "), "none");
        if let Some(issues) = self.issue_texts() {
            line(
                "Issues and pull requests that you may write to, besides your own",
                issues.join(", "),
                "none",
            );
        }
        for (operation, most) in &self.max_writes {
            line(&format!("The most calls of {operation}"), most.to_string(), "");
        }
        line("Calls an hour", self.calls_per_hour.to_string(), "");
        let attached = self.credentials.iter().flat_map(|credential| credential.hosts.written());
        line(
            "Other hosts",
            self.hosts.written().iter().chain(attached).cloned().collect::<Vec<_>>().join(", "),
            "none",
        );
        line("Hosts that you may only read (GET and HEAD)", self.read_hosts.written().join(", "), "none");
        if self.unlisted_hosts == UnlistedHosts::Ask {
            text.push_str("Reading any other host asks the operator first.\n");
        }
        text.push_str(match self.graphql {
            Graphql::Block => {
                "\nGraphQL is blocked: use the REST API, as with `gh api repos/OWNER/REPO/issues`.\n"
            }
            Graphql::Scoped => "\nGraphQL can do what these rules allow over REST.\n",
        });
        if self.secrets == Secrets::Block {
            text.push_str("Nothing that you send to GitHub may hold a key or token.\n");
        }
        if self.public_reads {
            text.push_str("You may also fetch and download public repositories.\n");
        }
        text + "A name with `*` allows only reads.\n"
    }

    pub(crate) fn issue_texts(&self) -> Option<Vec<String>> {
        Some(self.issues.as_ref()?.iter().map(ToString::to_string).collect())
    }

    fn texts(&self, list: List) -> Vec<&str> {
        self.rules.written(list).iter().map(|(rule, _)| rule.text()).collect()
    }
}
