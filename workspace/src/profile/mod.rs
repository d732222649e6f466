//! Sets up a coding agent's home: the user's instructions, skills and settings, without their secrets.

mod layers;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use sandbox_common::text::remark;
use sandbox_policies::{Agent, Profile, SettingsFile};
use serde_json::{Map, Value, json};

use self::layers::{merge, withdraw};
use crate::environment::{Environment, Secrets, is_reference};
use crate::git::SYSTEM_CONFIG;
use crate::layout::Layout;

/// Applies the agent's profile, if it has one. The stand-ins for its keys must be in `environment` already.
pub fn apply(agent: &Agent, layout: &mut Layout, environment: &mut Environment, secrets: &Secrets) {
    let Some(profile) = agent.profile.as_deref() else { return };
    profile.env.iter().for_each(|(name, value)| environment.set_default(name, value));
    profile.moved_by.iter().for_each(|name| environment.remove(name));

    // Gemini CLI runs git without the system's settings, where the user's name and the HTTPS remotes are.
    begin_with(".config/git/config", &format!("[include]\n\tpath = {SYSTEM_CONFIG}\n"), layout);
    // Codex starts login shells. Debian's reset PATH, and the user's files that mend that are not here.
    environment.set("SANDBOX_PATH", environment.get("PATH").unwrap_or_default());
    begin_with(".profile", "PATH=\"${SANDBOX_PATH:-$PATH}\"\n", layout);

    let workspace = layout.workspace().map(|folder| ("workspace", folder.to_string_lossy().into_owned()));
    let keys = agent.credentials.iter().filter_map(|it| Some((it.env.as_str(), environment.get(&it.env)?)));
    let names = keys.chain(workspace).map(|(name, value)| (format!("{{{name}}}"), value)).collect();
    let mut setup = Setup {
        profile,
        layout,
        secrets,
        names,
        has_key: agent.credentials.iter().any(|it| it.sign_in.is_empty()),
    };

    setup.instruct(agent);
    profile.shared.iter().for_each(|folder| setup.share(folder));
    for file in &profile.settings {
        if let Err(error) = setup.configure(file) {
            remark(format_args!("~/{} is not set up for {}: {error:#}", file.path, profile.title));
        }
    }
}

/// Puts `lines` before whatever the agent has in that file of its home.
fn begin_with(path: &str, lines: &str, layout: &mut Layout) {
    if let Some(own) = layout.read_agents(path).filter(|own| !own.contains(lines)) {
        layout.copy_to_home(path, format!("{lines}{own}"));
    }
}

struct Setup<'a> {
    profile: &'a Profile,
    layout: &'a mut Layout,
    secrets: &'a Secrets,
    /// What each `{NAME}` in a setting stands for.
    names: Vec<(String, String)>,
    has_key: bool,
}

impl Setup<'_> {
    fn instruct(&mut self, agent: &Agent) {
        let path = &self.profile.instructions;
        let own = self.layout.read_users(&self.source(path)).unwrap_or_default();
        let own = self.secrets.redact(&own);
        let text = format!("{own}\n\n{}\n{}", include_str!("instructions.md"), agent.summary());
        self.layout.add_to_home(path, text.trim_start());
    }

    /// Entry by entry, so that the agent can add its own beside them.
    fn share(&mut self, folder: &str) {
        for entry in fs::read_dir(self.source(folder)).into_iter().flatten().flatten() {
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                let target = Path::new(folder).join(entry.file_name());
                self.layout.lend_redacted(&target, &entry.path(), self.secrets);
            }
        }
    }

    fn configure(&mut self, file: &SettingsFile) -> anyhow::Result<()> {
        let is_toml = file.path.ends_with(".toml");
        let parse = |text: &str| -> anyhow::Result<Map<String, Value>> {
            let text = text.trim_start_matches('\u{feff}');
            Ok(match is_toml {
                true => toml::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.message()))?,
                false => jsonc_parser::parse_to_serde_value::<Option<_>>(text, &Default::default())?
                    .unwrap_or_default(),
            })
        };
        let original = self
            .layout
            .read_agents(&file.path)
            .context("the copy in the agent's home is no plain text file")?;
        let saved = parse(&original).context("the copy in the agent's home cannot be read")?;

        let record = format!("{}.brought", file.path);
        let brought = self.brought(&record);
        let source = self.source(&file.path);
        let users = Some(&source).filter(|_| file.take.as_ref().is_none_or(|keys| !keys.is_empty()));
        let users = users.and_then(|source| self.layout.read_users(source)).unwrap_or_default();
        let mut users = parse(&users).unwrap_or_else(|error| {
            remark(format_args!(
                "{} cannot be read, so its changes are left out: {error:#}",
                source.display()
            ));
            brought.clone()
        });
        users.retain(|key, _| {
            file.take.as_ref().is_none_or(|it| it.contains(key)) && !file.leave.contains(key)
        });
        remove_secrets(&mut users, self.secrets);

        let mut own = saved.clone();
        withdraw(&mut own, &brought);
        merge(&mut own, users.clone());
        let mut settings = file.defaults.clone();
        merge(&mut settings, own);
        merge(&mut settings, self.filled_in(&file.set));
        if self.has_key {
            merge(&mut settings, self.filled_in(&file.with_key));
        }
        if settings != saved {
            let text =
                if is_toml { toml::to_string(&settings)? } else { serde_json::to_string_pretty(&settings)? };
            // Comments do not survive being parsed.
            let markers: &[&str] = if is_toml { &["#"] } else { &["//", "/*"] };
            let is_dropped = |line: &str| {
                markers.iter().any(|it| line.starts_with(it) || line.contains(&format!(" {it}")))
                    && !text.contains(line)
            };
            if original.lines().any(is_dropped) {
                let kept = (1..).map(|number| format!("{}.before-{number}", file.path));
                let mut free =
                    kept.filter(|path| self.layout.read_agents(path).is_some_and(|it| it.is_empty()));
                if let Some(kept) = free.next() {
                    remark(format_args!(
                        "the agent's ~/{} is rewritten without its comments; ~/{kept} has them",
                        file.path
                    ));
                    self.layout.copy_to_home(kept, original);
                }
            }
            self.layout.copy_to_home(&file.path, text);
        }
        if users != brought {
            self.layout.copy_to_home(&record, json!({ "version": 1, "settings": users }).to_string());
        }
        Ok(())
    }

    /// The user's settings as the last run brought them. Without these, one that the user has since
    /// removed would pass for the agent's own, and stay.
    fn brought(&self, record: &str) -> Map<String, Value> {
        let record =
            self.layout.read_agents(record).and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let record = record.filter(|it| it["version"] == 1);
        record.and_then(|it| it["settings"].as_object().cloned()).unwrap_or_default()
    }

    /// A setting that names something which this run lacks is left out.
    fn filled_in(&self, settings: &Map<String, Value>) -> Map<String, Value> {
        settings.iter().filter_map(|(key, value)| Some((self.fill_text(key)?, self.fill(value)?))).collect()
    }

    fn fill(&self, value: &Value) -> Option<Value> {
        match value {
            Value::String(text) => self.fill_text(text).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(members) => Some(self.filled_in(members).into()),
            other => Some(other.clone()),
        }
    }

    fn fill_text(&self, text: &str) -> Option<String> {
        if !text.starts_with('{') {
            return Some(text.to_owned());
        }
        self.names.iter().find(|(name, _)| name == text).map(|(_, value)| value.clone())
    }

    /// Where the user has what the agent finds at `path`.
    fn source(&self, path: &str) -> PathBuf {
        let Profile { folder, moved_by, .. } = self.profile;
        let moved = moved_by.as_ref().and_then(env::var_os).map(PathBuf::from).filter(|it| it.is_absolute());
        match moved.filter(|_| path.starts_with(folder)) {
            Some(moved) => moved.join(Path::new(path).strip_prefix(folder).unwrap_or(path.as_ref())),
            None => self.layout.home().join(path),
        }
    }
}

/// Settings are held to the test that variables are. Headers are there to authenticate, so only
/// those stay that name a variable.
fn remove_secrets(settings: &mut Map<String, Value>, secrets: &Secrets) {
    settings.retain(|key, value| {
        if let Some(headers) = value.as_object_mut().filter(|_| key.to_ascii_lowercase().ends_with("headers"))
        {
            headers.retain(|_, value| value.as_str().is_some_and(is_reference));
        }
        // These settings name a variable.
        key.ends_with("env_key") || key.ends_with("env_var") || keep(key, value, secrets)
    });
}

fn keep(key: &str, value: &mut Value, secrets: &Secrets) -> bool {
    match value {
        Value::Object(members) => remove_secrets(members, secrets),
        Value::Array(items) => {
            // In a list of arguments, a flag names the value after it.
            let mut name = String::new();
            for item in items {
                let flag = item.as_str().filter(|word| word.starts_with('-')).unwrap_or_default().to_owned();
                if !keep(if flag.is_empty() { &name } else { "" }, item, secrets) {
                    *item = "[redacted]".into();
                }
                name = flag;
            }
        }
        Value::String(text) => return !secrets.are_in_setting(key, text),
        _ => {}
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_servers_keeps_all_but_its_secrets() {
        let Value::Object(mut servers) = json!({
            "local": {
                "args": ["serve", "--api-key", "hunter2", "--token=hunter2", "--port", "80"],
                "env": { "SERVICE_TOKEN": "hunter2", "DB": "postgres://a:hunter2@db", "LEVEL": "debug" },
            },
            "remote": { "url": "https://a.test/mcp", "headers": { "X-Team": "hunter2", "Authorization": "Bearer ${KEY}" }, "clientSecret": "hunter2" },
            "signed": { "url": "https://a.test/mcp?api_key=hunter2", "command": "TOKEN=hunter2 serve" },
        }) else {
            unreachable!()
        };
        remove_secrets(&mut servers, &Secrets::of(&Default::default()));
        let left = json!({
            "local": { "args": ["serve", "--api-key", "[redacted]", "[redacted]", "--port", "80"], "env": { "LEVEL": "debug" } },
            "remote": { "url": "https://a.test/mcp", "headers": { "Authorization": "Bearer ${KEY}" } },
            "signed": {},
        });
        assert_eq!(Value::from(servers), left);
    }
}
