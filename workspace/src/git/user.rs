//! The user's own git configuration: what of it goes inside, and what it makes the host's git read.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::config::Config;
use super::discover::Repository;
use super::{disk, settings};
use crate::layout::Layout;

/// The configuration files that apply to every repository.
pub struct UserConfig {
    files: Vec<PathBuf>,
    /// As they apply in the working directory.
    settings: Config,
    home: PathBuf,
}

impl UserConfig {
    /// Reads the system's and the user's files. A file that git could not use either is passed over.
    pub fn read(repository: Option<&Repository>, home: &Path) -> Self {
        let mut files =
            vec![env::var_os("GIT_CONFIG_SYSTEM").map_or(HOST_SYSTEM_CONFIG.into(), PathBuf::from)];
        match env::var_os("GIT_CONFIG_GLOBAL") {
            Some(file) => files.push(file.into()),
            None => files.extend([git_folder(home).join("config"), home.join(".gitconfig")]),
        }
        let remotes = repository.iter().flat_map(|repository| repository.config.among(&["remote.*.url"]));
        let remotes = Config(remotes.cloned().collect());
        let common = repository.map(|repository| repository.common.as_path());
        let read = |file: &PathBuf| Config::read_with_includes(file, home, common, &remotes).ok();
        let settings = Config(files.iter().filter_map(read).flat_map(|config| config.0).collect());
        Self { files, settings, home: home.to_owned() }
    }

    /// Gives git inside the user's identity and ignore list, no signing, and HTTPS in place of SSH.
    pub fn carry_over(&self, layout: &mut Layout, github_host: &str) -> anyhow::Result<()> {
        let mut inside = Config(self.settings.among(settings::PREFERENCES).cloned().collect());
        inside.add("commit.gpgsign", "false");
        inside.add("tag.gpgsign", "false");
        // Inside, the files of other users all seem to belong to nobody.
        inside.add("safe.directory", "*");
        for prefix in [
            format!("git@{github_host}:"),
            format!("ssh://git@{github_host}/"),
            format!("ssh://git@{github_host}:22/"),
            format!("ssh://git@ssh.{github_host}:443/"),
            format!("git://{github_host}/"),
        ] {
            inside.add(&format!("url.https://{github_host}/.insteadof"), prefix);
        }
        if self.settings.value("filter.lfs.clean").is_some() {
            LFS.iter().for_each(|(key, value)| inside.add(key, *value));
        }
        let ignored = match self.settings.value("core.excludesfile") {
            Some(file) => self.expand(file, &self.home),
            None => git_folder(&self.home).join("ignore"),
        };
        if let Ok(Some(patterns)) = layout.resolve(&ignored).and_then(|file| Ok(disk::read(&file)?)) {
            inside.add("core.excludesfile", IGNORE_LIST);
            layout.add_file(IGNORE_LIST, patterns);
        }
        layout.add_file(SYSTEM_CONFIG, inside.to_string());
        layout.replace(Path::new(HOST_SYSTEM_CONFIG), inside.to_string());
        self.files.iter().try_for_each(|file| self.guard_config(file, layout, 0))
    }

    /// Makes read-only the hooks and included files of `repository` that lie in the workspace.
    pub fn guard(&self, repository: &Repository, layout: &mut Layout) -> anyhow::Result<()> {
        self.guard_includes(&repository.common.join("config"), layout, 0)?;
        guard_hooks(&repository.common.join("hooks"), repository, layout)?;
        for checkout in &repository.checkouts {
            let file = repository.common.join(&checkout.subfolder).join("config.worktree");
            self.guard_includes(&file, layout, 0)?;
            for config in [&self.settings, &repository.config, &Config::read(&file)?] {
                let Some(hooks) = config.value("core.hookspath") else { continue };
                let hooks = self.expand(hooks, &checkout.tree);
                // husky's hooks only call the scripts one level up.
                let scripts = hooks.parent().filter(|_| hooks.ends_with(".husky/_"));
                for folder in scripts.into_iter().chain([hooks.as_path()]) {
                    guard_hooks(folder, repository, layout)?;
                }
            }
        }
        Ok(())
    }

    fn guard_config(&self, file: &Path, layout: &mut Layout, depth: usize) -> anyhow::Result<()> {
        let real = layout.resolve(file)?;
        if layout.is_exposed(&real) && !disk::exists(&real) {
            disk::write(&real, "").with_context(|| format!("cannot reserve {}", real.display()))?;
        }
        if layout.is_visible(&real) && real != Path::new(HOST_SYSTEM_CONFIG) {
            let config = Config::read(&real)?;
            if config.0.iter().any(settings::holds_credential) {
                layout.replace(&real, settings::for_agent(&config).to_string());
            } else {
                layout.freeze(&real);
            }
        }
        self.guard_includes(file, layout, depth)
    }

    /// Conditions are ignored: the agent can make one come true, by its choice of branch.
    fn guard_includes(&self, file: &Path, layout: &mut Layout, depth: usize) -> anyhow::Result<()> {
        let Some(folder) = file.parent().filter(|_| depth < DEEPEST_INCLUDE) else { return Ok(()) };
        for include in Config::read(file).unwrap_or_default().among(&["include.path", "includeif.*.path"]) {
            self.guard_config(&self.expand(&include.value, folder), layout, depth + 1)?;
        }
        Ok(())
    }

    fn expand(&self, path: &str, relative_to: &Path) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| relative_to.join(path), |rest| self.home.join(rest))
    }
}

/// A folder of hooks, and the scripts that its links lead to.
fn guard_hooks(folder: &Path, repository: &Repository, layout: &mut Layout) -> anyhow::Result<()> {
    let folder = layout.resolve(folder)?;
    if layout.is_exposed(&folder) && !folder.starts_with(&repository.common) {
        anyhow::ensure!(
            !layout.writable().contains(&folder),
            "git takes its hooks from {}, which the agent could write: point core.hooksPath at a folder of its own",
            folder.display()
        );
        fs::create_dir_all(&folder).with_context(|| format!("cannot reserve {}", folder.display()))?;
        layout.freeze(&folder);
    }
    for hook in fs::read_dir(&folder).into_iter().flatten().flatten() {
        if hook.file_type()?.is_symlink() {
            let script = layout.resolve(&folder.join(fs::read_link(hook.path())?))?;
            layout.freeze(&script);
        }
    }
    Ok(())
}

fn git_folder(home: &Path) -> PathBuf {
    let base = env::var_os("XDG_CONFIG_HOME").filter(|base| !base.is_empty());
    base.map_or_else(|| home.join(".config"), PathBuf::from).join("git")
}

/// Where git inside finds what [`UserConfig::carry_over`] wrote.
pub const SYSTEM_CONFIG: &str = "/run/sandbox/gitconfig";
const HOST_SYSTEM_CONFIG: &str = "/etc/gitconfig";
const IGNORE_LIST: &str = "/run/sandbox/gitignore";
const DEEPEST_INCLUDE: usize = 10;
const LFS: &[(&str, &str)] = &[
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];
