//! Writes a suggestion as TOML. Values go through the TOML library, and comments are made one line.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_common::text::{count, visible};
use sandbox_policies::{Additions, Operation, Policy, wildcards};
use sandbox_proxy::Permissions;
use serde_json::{Value, json};

use super::usage::{Usage, texts};

pub fn policy(site: Option<&str>, agents: &BTreeMap<String, Usage>) -> String {
    let mut text = Text::default();
    text.comment("The narrowest policy that admits what these runs did. Read it before you use it.");
    text.comment(
        "Receipts do not record the token's source, [approvals] or [state]: copy those from your own policy.",
    );
    if let Some(site) = site {
        text.table(&["github"]);
        text.set("host", &json!(site));
    }
    let mut credentials = BTreeMap::new();
    for (name, usage) in agents {
        let own = usage.settings["credentials"].as_object().into_iter().flatten();
        let is_used = |(_, credential): &(_, &Value)| {
            usage.hosts.union(&usage.read_hosts).any(|host| covers(credential, host))
        };
        let used: BTreeMap<_, _> = own.filter(is_used).collect();
        text.agent(name, usage, &used);
        credentials.extend(used);
    }
    for (name, credential) in credentials {
        text.table(&["credentials", name]);
        credential.as_object().into_iter().flatten().for_each(|(key, value)| text.set(key, value));
    }
    text.0
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn agent(&mut self, name: &str, usage: &Usage, credentials: &BTreeMap<&String, &Value>) {
        self.table(&["agents", name]);
        let operations = || usage.operations.keys().chain(&usage.parts).copied();
        self.comment(&format!("From {}.", count(usage.admitted, "admitted call")));
        self.comment(&format!("The token needs these permissions: {}.", Permissions::needed(operations())));
        let others: Vec<_> =
            operations().filter(|it| it.permissions().is_none()).map(Operation::name).collect();
        if !others.is_empty() {
            self.comment(&format!("No repository permission covers {}.", others.join(", ")));
        }

        let mut repos: BTreeSet<&str> = usage.repos.iter().map(|repository| repository.as_str()).collect();
        // A search or a list across repositories is bounded by `repos`, and its receipt names none of them.
        let crosses = |(operation, used_in): (&Operation, &BTreeSet<_>)| {
            used_in.is_empty() && operation.name().starts_with("search/")
        };
        if repos.is_empty() && !usage.operations.is_empty() || usage.operations.iter().any(crosses) {
            repos.extend(texts(&usage.settings["repos"]).chain(texts(&usage.settings["read_repos"])));
        }
        let has_repos = !repos.is_empty();
        // What the run could only read must not come out writable.
        let was_read_only = |name: &&str| {
            !usage.written.iter().any(|it| it.as_str() == *name)
                && texts(&usage.settings["read_repos"]).any(|pattern| wildcards::matches(pattern, name))
        };
        let (read_repos, repos): (Vec<_>, Vec<_>) = repos.into_iter().partition(was_read_only);
        let has_no_key = |host: &&String| !credentials.values().any(|it| covers(it, host));
        let hosts = usage.hosts.iter().filter(has_no_key);
        let read_hosts = usage.read_hosts.difference(&usage.hosts).filter(has_no_key);
        let lists = [
            ("repos", json!(repos)),
            ("read_repos", json!(read_repos)),
            ("allow", json!(usage.rules(has_repos))),
            ("deny", json!(usage.denials())),
            ("branches", json!(usage.branches)),
            ("hosts", json!(hosts.collect::<Vec<_>>())),
            ("read_hosts", json!(read_hosts.collect::<Vec<_>>())),
        ];
        lists.iter().filter(|(_, list)| *list != json!([])).for_each(|(key, list)| self.set(key, list));
        if usage.graphql {
            self.set("graphql", &json!("scoped"));
        }
        if usage.public_reads {
            self.set("public_reads", &json!(true));
        }
        if usage.settings["credentials"].as_object().is_some_and(|all| !all.is_empty()) {
            self.set("credentials", &json!(credentials.keys().collect::<Vec<_>>()));
        }
        self.carried_settings(usage);

        if !usage.refused.is_empty() {
            self.0.push('\n');
            self.comment("Refused, and so left out:");
        }
        for ([reason, what, repository], calls) in &usage.refused {
            let place = if repository.is_empty() { String::new() } else { format!(" in {repository}") };
            self.comment(&format!("  {what:?}  # {reason}: {}{place}", count(*calls, "call")));
        }
    }

    /// Receipts do not show whether these were needed, so they stay as the run had them.
    fn carried_settings(&mut self, usage: &Usage) {
        let plain = Policy::of_flags("agent", &Additions::default()).ok();
        let defaults =
            plain.and_then(|policy| Some(policy.agents.values().next()?.effective())).unwrap_or_default();
        let mut settings = usage.settings.clone();
        if let Some(modes) = settings.get_mut("approval").and_then(Value::as_object_mut) {
            let is_used = |it| usage.operations.contains_key(&it) || usage.parts.contains(&it);
            let writes = usage.operations.keys().chain(&usage.parts).any(|operation| operation.is_write());
            modes.retain(|key, _| writes && Operation::find(key).is_none_or(is_used));
        }
        let differs = |key: &&str| ![&Value::Null, &json!({}), &defaults[*key]].contains(&&settings[*key]);
        for (index, key) in CARRIED.iter().copied().filter(differs).enumerate() {
            if index == 0 {
                self.comment("As the run had them:");
            }
            self.set(key, &settings[key]);
        }
    }

    fn table(&mut self, keys: &[&str]) {
        let is_bare =
            |key: &str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let spell =
            |key: &&str| if is_bare(key) { (*key).to_owned() } else { toml::Value::from(*key).to_string() };
        self.0 += &format!("\n[{}]\n", keys.iter().map(spell).collect::<Vec<_>>().join("."));
    }

    fn set(&mut self, key: &str, value: &Value) {
        let Ok(value) = toml::Value::try_from(value) else { return };
        self.0 += &match value.as_array().filter(|_| value.to_string().len() > 80) {
            Some(items) => format!(
                "{key} = [\n{}]\n",
                items.iter().map(|item| format!("  {item},\n")).collect::<String>()
            ),
            None => format!("{key} = {value}\n"),
        };
    }

    fn comment(&mut self, text: &str) {
        self.0 += &format!("# {}\n", visible(text));
    }
}

fn covers(credential: &Value, host: &str) -> bool {
    texts(&credential["hosts"]).any(|pattern| wildcards::matches(&pattern.to_ascii_lowercase(), host))
}

const CARRIED: &[&str] = &[
    "profile",
    "sign_commits",
    "unlisted_hosts",
    "always_ask",
    "authors",
    "trusted_authors",
    "issues",
    "max_writes",
    "approval",
    "approval_wait",
    "calls_per_hour",
    "protected_files",
    "secrets",
    "hidden_text",
    "read",
    "write",
    "env",
    "ports",
];
