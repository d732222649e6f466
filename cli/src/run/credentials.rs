//! What the agent gets in place of real credentials, and what the proxy needs to honour that.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use sandbox_github::{Hosts, Service};
use sandbox_host::{HostCommands, Signer, paths, read_secret};
use sandbox_net::Authority;
use sandbox_policies::{Agent, Credential, Settings};
use sandbox_proxy::{AttachedKey, new_credential};

use sha2::{Digest, Sha256};

use sandbox_common::text::remark;
use sandbox_workspace::environment::Environment;

/// Made for one run, and worth nothing outside it.
pub struct Credentials {
    pub authority: Authority,
    /// Stands in for the GitHub token.
    pub github: String,
    pub keys: Vec<AttachedKey>,
    pub signer: Option<Arc<Signer>>,
}

impl Credentials {
    /// Reads the keys that the agent may use.
    pub fn generate(agent: &Agent, commands: &HostCommands) -> anyhow::Result<Self> {
        let (github, mut keys) = (new_credential(), Vec::new());
        for credential in &agent.credentials {
            let name = &credential.name;
            if !credential.sign_in.is_empty() {
                keys.push(AttachedKey::of_login(
                    credential.clone(),
                    stand_in(name),
                    login_file(agent, credential)?,
                ));
                continue;
            }
            let value = read_secret(&credential.from, commands).map_err(|cause| match &agent.profile {
                Some(profile) => anyhow!("{} needs its key (credentials.{name}): {cause}", profile.title),
                None => {
                    anyhow!(
                        "[credentials.{name}]: {cause}. An agent that needs no key can say `credentials = []`"
                    )
                }
            })?;
            // Copilot shows its key to GitHub's API too, where only that stand-in is taken.
            let placeholder =
                if credential.env.ends_with("GITHUB_TOKEN") { github.clone() } else { stand_in(name) };
            keys.push(AttachedKey::new(credential.clone(), placeholder, value));
        }
        let signer = || anyhow::Ok(Arc::new(Signer::of_user(&std::env::current_dir()?, commands.clone())?));
        let signer = agent.sign_commits.then(signer).transpose().context("`sign_commits` cannot work")?;
        Ok(Self { authority: Authority::generate()?, github, keys, signer })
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

/// Another policy may use the same names for other hosts, and must not find this login.
fn login_file(agent: &Agent, credential: &Credential) -> anyhow::Result<PathBuf> {
    let digest = Sha256::digest(serde_json::to_vec(&(&credential.sign_in, credential.hosts.written()))?);
    Ok(paths::state()?.join("logins").join(format!("{}@{}.json", agent.name, hex::encode(&digest[..8]))))
}

/// The same in every run, since agents remember their key and ask about a new one. It works only inside, so it
/// need not be secret. Claude Code's profile counts on its 20 characters.
fn stand_in(credential: &str) -> String {
    format!("sbx_{}", hex::encode(&Sha256::digest(credential)[..8]))
}
