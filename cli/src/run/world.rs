//! Plans the world inside from the policy: files, variables and trust.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sandbox_github::{Hosts, Service};
use sandbox_policies::{Agent, Live, SecretSource, Settings};
use sandbox_proxy::token::secret_path;
use sandbox_proxy::{AttachedKey, new_credential};

use super::environment::{Environment, Secrets};
use super::layout::{Home, Layout, real_path};
use super::{Args, actions, create_private_folder, git, remark};
use crate::paths;

/// The files that the agent sees, and where it starts.
pub fn lay_out(args: &Args, live: &Live, agent: &Agent) -> anyhow::Result<(Layout, PathBuf)> {
    let directory = std::env::current_dir().context("the working directory is gone")?;
    let mut layout = Layout::system()?;
    layout.add_home(match live.path() {
        _ if args.fresh_home => Home::Fresh,
        Some(_) => Home::Named(&agent.name),
        None => Home::OfFolder(&agent.name, &directory),
    })?;
    let start = layout.share(&directory, agent)?;
    layout.add_toolchains(&args.command[0]);
    layout.hide_credentials();
    actions::guard_files(&mut layout)?;

    for (folder, what) in [
        (paths::state()?, "receipts, keys and approvals"),
        (paths::config()?, "the default policy"),
        (layout.homes().to_owned(), "the homes of other agents"),
    ] {
        // If it were missing, the agent could make it.
        if layout.is_exposed(&real_path(&folder)) {
            create_private_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        layout.forbid(&folder, what)?;
    }
    // It may be a link into the workspace, and the next run may use it though this one does not.
    layout.freeze(&layout.resolve(&paths::default_policy()?)?);
    for source in live.starting().settings.secret_sources() {
        hide_source(source, &mut layout)?;
    }
    for file in args.receipts.iter().chain(&args.oversight.defer) {
        layout.check_output(file)?;
    }
    Ok((layout, start))
}

fn hide_source(source: &SecretSource, layout: &mut Layout) -> anyhow::Result<()> {
    match source {
        SecretSource::Env(_) => {}
        // Such as the file of `cat FILE`.
        SecretSource::Command(words) => {
            let named = words.iter().skip(1).filter(|word| word.starts_with(['/', '~'])).map(|word| secret_path(word));
            named.filter(|file| file.is_file()).for_each(|file| layout.hide(&file));
        }
        SecretSource::File(typed) => {
            let file = layout.resolve(&secret_path(typed))?;
            if layout.is_visible(&file) {
                let name = file.display();
                ensure!(file.exists(), "{name} does not exist, and could not be hidden if it came to");
                remark(format_args!("{name} is hidden, but a new version of it would show for a moment: keep it outside the shared folders"));
            }
            layout.forbid(&file, "a file that holds a credential")?;
        }
    }
    Ok(())
}

/// Blanks out the credentials in the files where projects keep their variables, as those in variables are withheld.
pub fn redact_settings(layout: &mut Layout, secrets: &Secrets) {
    let Some(workspace) = layout.workspace().map(Path::to_owned) else { return };
    for name in SETTINGS_FILES {
        let Ok(file) = layout.resolve(&workspace.join(name)) else { continue };
        let is_small = fs::metadata(&file).is_ok_and(|found| found.is_file() && found.len() <= LARGEST_SETTINGS);
        if !is_small || !layout.is_visible(&file) || layout.is_shared_by_name(&file) {
            continue;
        }
        let Ok(bytes) = fs::read(&file) else { continue };
        let text = String::from_utf8_lossy(&bytes);
        let redacted = secrets.redact(&text);
        if redacted != text {
            remark(format_args!("{name} holds a credential, which is blanked out inside (`--read {name}` shows it)"));
            layout.replace(&file, redacted);
        }
    }
}

/// Keeps the agent from a file that the run writes. It must exist for that, and is made empty if need be.
pub fn reserve(file: &Path, layout: &mut Layout) -> anyhow::Result<()> {
    if layout.is_visible(&real_path(file)) {
        let opened = File::options().append(true).create(true).open(file);
        opened.with_context(|| format!("cannot write {}", file.display()))?;
    }
    layout.forbid(file, "the record of its own run")
}

/// Tells clients where they are, and gives them the run's own credential for GitHub.
pub fn introduce(environment: &mut Environment, credential: &str, settings: &Settings, layout: &Layout) {
    environment.set("HOME", layout.home_inside());
    environment.set("GIT_CONFIG_SYSTEM", git::SYSTEM_CONFIG);
    environment.set("GITHUB_TOKEN", credential);
    environment.set("GH_TOKEN", credential);
    if let Some(host) = &settings.host {
        environment.set("GH_ENTERPRISE_TOKEN", credential);
        environment.set("GITHUB_ENTERPRISE_TOKEN", credential);
        environment.set("GH_HOST", host);
        environment.set("GITHUB_API_URL", Hosts::new(Some(host)).url(Service::Api, ""));
    }
    // Its look for a new release would be the first refusal of every run.
    environment.set_default("GH_NO_UPDATE_NOTIFIER", "1");
}

/// Reads the keys that the agent may use, and gives it a placeholder for each.
pub fn attach_keys(agent: &Agent, environment: &mut Environment) -> anyhow::Result<Vec<AttachedKey>> {
    let mut keys = Vec::new();
    for credential in &agent.credentials {
        let value = sandbox_proxy::token::read_secret(&SecretSource::Env(credential.env.clone()))
            .map_err(|cause| anyhow::anyhow!("[credentials.{}]: {cause}", credential.name))?;
        let placeholder = new_credential();
        environment.set(&credential.env, &placeholder);
        keys.push(AttachedKey { credential: credential.clone(), placeholder, value });
    }
    let replaced =
        ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().chain(agent.credentials.iter().map(|it| &*it.env));
    for name in replaced.filter(|name| agent.env.iter().any(|passed| passed == name)) {
        remark(format_args!(
            "{name} needs no `env`: inside it holds a stand-in, and the proxy adds the real value"
        ));
    }
    Ok(keys)
}

const SETTINGS_FILES: &[&str] = &[".env", ".env.local", ".envrc", ".npmrc", ".netrc", ".git-credentials"];
const LARGEST_SETTINGS: u64 = 1 << 20;
