//! The text that `init` adds to the policy.

use std::env;

use sandbox_policies::{ModelKey, Profile};
use toml::Value;

/// One agent's table.
pub struct Entry<'a> {
    pub name: &'a str,
    pub repository: &'a str,
    pub package_hosts: &'a [String],
    pub profile: Option<&'a Profile>,
    /// How the agent signs in, if it is to have no key.
    pub sign_in: Option<&'a ModelKey>,
}

impl Entry<'_> {
    pub fn text(&self) -> String {
        let (table, repos) = (self.table(), Value::from(vec![self.repository]));
        let own_hosts = self.profile.iter().flat_map(|profile| &profile.read_hosts);
        let read_hosts = Value::from(self.package_hosts.iter().chain(own_hosts).cloned().collect::<Vec<_>>());
        let hosts = format!(
            "# GET and HEAD only, so it can install packages but not publish them. A new host asks you.\n\
             read_hosts = {read_hosts}\n\
             unlisted_hosts = \"ask\"\n"
        );
        let Some(profile @ Profile { name, title, .. }) = self.profile else {
            return format!(
                r#"[{table}]
repos = {repos}
# It reads this repository and changes nothing. `sandbox policy presets` lists what else there is.
presets = ["read-only"]
# To let it push branches and open pull requests, each with your approval, use the preset "coding-agent" and:
# branches = ["agent/*"]
{hosts}"#
            );
        };

        let mut text = format!(
            r#"[{table}]
# Sets {title} up inside, with your instructions, skills and settings.
profile = "{name}"
repos = {repos}
# It reads, pushes to these branches, opens pull requests and comments. Each write asks you first.
presets = ["coding-agent"]
branches = ["agent/*"]
graphql = "scoped"
# It may fetch other public repositories, without your token.
public_reads = true
{hosts}"#
        );
        if !profile.allow.is_empty() {
            text += &format!(
                "# What {title} asks GitHub as it starts.\nallow = {}\n",
                Value::from(profile.allow.clone())
            );
        }
        text + &self.credentials()
    }

    /// The tables that pay for the model, with which [`Self::text`] ends.
    pub fn credentials(&self) -> String {
        if let Some(ModelKey { hosts, sign_in, paths, .. }) = self.sign_in {
            let table = self.table();
            let [hosts, sign_in, paths] = [hosts, sign_in, paths].map(|list| Value::from(list.clone()));
            return format!(
                "\n# It signs in from inside. The proxy keeps the tokens, and uses them only for these paths.\n\
                 [{table}.credentials.subscription]\nhosts = {hosts}\nsign_in = {sign_in}\npaths = {paths}\n"
            );
        }
        self.profile.into_iter().flat_map(chosen_keys).map(|key| self.table_of(key)).collect()
    }

    pub fn table_of(&self, key: &ModelKey) -> String {
        format!(
            "\n# The key stays outside. Inside is a stand-in, which the proxy swaps on these hosts.\n\
             [{}.credentials.{}]\n{}",
            self.table(),
            key.env.to_ascii_lowercase().replace('_', "-"),
            credential(key)
        )
    }

    fn table(&self) -> String {
        format!("agents.{}", key(self.name))
    }
}

/// For each set of hosts, the first key that the user has. With none at all, the first of the profile.
pub fn chosen_keys(profile: &Profile) -> Vec<&ModelKey> {
    let mut keys: Vec<_> = profile.keys.iter().filter(|key| is_at_hand(key)).collect();
    keys.dedup_by_key(|key| &key.hosts);
    keys.extend(profile.keys.first().filter(|_| keys.is_empty()));
    keys
}

pub fn is_at_hand(key: &ModelKey) -> bool {
    key.or_github_token || is_set(key.from.as_ref().unwrap_or(&key.env))
}

fn credential(key: &ModelKey) -> String {
    let mut text = format!("hosts = {}\nenv = {:?}\n", Value::from(key.hosts.clone()), key.env);
    let variable = |name: &str| format!("{{ env = {name:?} }}");
    let source = if key.or_github_token && !is_set(&key.env) {
        let name = ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().find(|name| is_set(name));
        Some(name.map_or(r#"{ command = ["gh", "auth", "token"] }"#.into(), variable))
    } else {
        key.from.as_deref().map(variable)
    };
    text.extend(source.map(|source| format!("from = {source}\n")));
    text.extend(key.header.iter().map(|header| format!("header = {header:?}\n")));
    if !key.paths.is_empty() {
        text += &format!(
            "# Only the model. The rest could act on GitHub outside your rules.\npaths = {}\n",
            Value::from(key.paths.clone())
        );
    }
    text
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// `name` as a key of TOML.
fn key(name: &str) -> String {
    let line = toml::Table::from_iter([(name.to_owned(), 0.into())]).to_string();
    line.trim_end().trim_end_matches(" = 0").to_owned()
}
