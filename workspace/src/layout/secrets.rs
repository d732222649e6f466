//! What stays hidden even where a shared folder holds it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use nix::unistd::{AccessFlags, access};

use super::plan::Layout;

impl Layout {
    /// Hides something of the sandbox's own, which no `read` or `write` can bring back.
    pub fn forbid(&mut self, path: &Path, what: &str) -> anyhow::Result<()> {
        let real = self.resolve(path)?;
        if let Some(share) = self.writable.iter().chain(&self.readable).find(|share| share.starts_with(&real))
        {
            bail!("cannot share {}: the agent may not reach {what}", share.display());
        }
        self.mask(&real);
        Ok(())
    }

    /// Hides `path`, unless `read` or `write` names exactly that.
    pub fn hide(&mut self, path: &Path) {
        let Ok(real) = self.resolve(path) else { return };
        if !self.is_shared_by_name(&real) {
            self.mask(&real);
        }
    }

    /// Hides the places where programs keep credentials, and the host's sockets.
    pub fn hide_credentials(&mut self) {
        let is_readable = |path: &PathBuf| access(path, AccessFlags::R_OK).is_ok();
        for path in self.credentials().filter(is_readable).collect::<Vec<_>>() {
            self.hide(&path);
        }
        // A read-only mount does not stop `connect`. Newer Landlock does.
        if sandbox_runner::landlock_version() < LANDLOCK_WITH_SOCKETS {
            listening_sockets().iter().for_each(|socket| self.hide(socket));
        }
    }

    pub(super) fn is_among_credentials(&self, folder: &Path) -> bool {
        self.credentials().any(|path| folder == path)
    }

    fn credentials(&self) -> impl Iterator<Item = PathBuf> {
        let moved = MOVED_BY.iter().filter_map(|(variable, name)| {
            let place = PathBuf::from(std::env::var_os(variable)?);
            place.is_absolute().then(|| if name.is_empty() { place } else { place.join(name) })
        });
        CREDENTIALS.iter().map(|path| self.home.join(path)).chain(moved)
    }

    fn mask(&mut self, real: &Path) {
        self.empty(real);
        self.blank(real, "");
    }
}

/// The paths of the Unix sockets that are bound on the host now.
fn listening_sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let path = |line: &[u8]| {
        Some(PathBuf::from(OsStr::from_bytes(&line[line.iter().position(|&it| it == b'/')?..])))
    };
    let mut paths: Vec<_> = table.split(|&byte| byte == b'\n').filter_map(path).collect();
    paths.sort();
    paths.dedup();
    paths.retain(|path| fs::metadata(path).is_ok_and(|found| found.file_type().is_socket()));
    paths
}

const LANDLOCK_WITH_SOCKETS: u32 = 9;

/// In the home, unless absolute.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".netrc",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/hub",
    ".config/github-copilot",
    ".config/gcloud",
    ".config/op",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".vault-token",
    ".terraform.d",
    ".password-store",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".cache/huggingface/token",
    ".local/share/keyrings",
    ".claude",
    ".claude.json",
    ".codex",
    ".gemini",
    ".mozilla",
    ".config/chromium",
    ".config/google-chrome",
    ".bash_history",
    ".zsh_history",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/environment",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/letsencrypt",
    "/etc/credstore",
    "/etc/krb5.keytab",
    "/etc/apt/auth.conf",
    "/etc/docker",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/wireguard",
    "/etc/NetworkManager/system-connections",
];

/// Variables that name another place for credentials, with the path under that place.
const MOVED_BY: &[(&str, &str)] = &[
    ("GH_CONFIG_DIR", ""),
    ("XDG_CONFIG_HOME", "gh"),
    ("XDG_CONFIG_HOME", "git/credentials"),
    ("CARGO_HOME", "credentials.toml"),
    ("DOCKER_CONFIG", ""),
    ("KUBECONFIG", ""),
    ("NETRC", ""),
    ("GNUPGHOME", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
];
