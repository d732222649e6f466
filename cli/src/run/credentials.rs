//! What the agent gets in place of real credentials, and what the proxy needs to honour that.

use anyhow::anyhow;
use sandbox_github::{Hosts, Service};
use sandbox_host::{HostCommands, read_secret};
use sandbox_net::Authority;
use sandbox_policies::{Agent, SecretSource, Settings};
use sandbox_proxy::{AttachedKey, new_credential};

use super::remark;
use sandbox_workspace::environment::Environment;

/// Made for one run, and worth nothing outside it.
pub struct Credentials {
    pub authority: Authority,
    /// Stands in for the GitHub token.
    pub github: String,
    pub keys: Vec<AttachedKey>,
}

impl Credentials {
    /// Reads the keys that the agent may use.
    pub fn generate(agent: &Agent, commands: &HostCommands) -> anyhow::Result<Self> {
        let mut keys = Vec::new();
        for credential in &agent.credentials {
            let value =
                read_secret(&SecretSource::Env(credential.env.clone()), commands).map_err(|cause| {
                    let name = &credential.name;
                    anyhow!(
                        "[credentials.{name}]: {cause}. An agent that needs no key can say `credentials = []`"
                    )
                })?;
            keys.push(AttachedKey::new(credential.clone(), value));
        }
        Ok(Self { authority: Authority::generate()?, github: new_credential(), keys })
    }

    /// Puts the stand-ins where clients look for the real ones.
    pub fn hand_over(&self, environment: &mut Environment, agent: &Agent, settings: &Settings) {
        let mut names = vec!["GITHUB_TOKEN", "GH_TOKEN"];
        if let Some(host) = &settings.host {
            names.extend(["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]);
            environment.set("GH_HOST", host);
            environment.set("GITHUB_API_URL", Hosts::new(Some(host)).url(Service::Api, ""));
        }
        let keys = self.keys.iter().map(|key| (key.credential.env.as_str(), &key.placeholder));
        for (name, stand_in) in names.into_iter().map(|name| (name, &self.github)).chain(keys) {
            environment.set(name, stand_in);
            if agent.env.iter().any(|passed| passed == name) {
                remark(format_args!(
                    "{name} needs no `env`: inside it holds a stand-in, and the proxy adds the real value"
                ));
            }
        }
    }
}
