//! The programs on `PATH`, with what they need to run, read-only. Many lie in the home, beside credentials.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Layout, Route};

impl Layout {
    /// Shows the toolchains on `PATH`, and that of `program` if it is named by its path.
    pub fn add_toolchains(&mut self, program: &OsStr) {
        let path = env::var_os("PATH").unwrap_or_default();
        for folder in env::split_paths(&path).filter(|folder| folder.is_absolute()) {
            self.add_programs(&folder);
        }
        for name in ["JAVA_HOME", "RUSTUP_HOME", "GOROOT", "PLAYWRIGHT_BROWSERS_PATH"] {
            env::var_os(name).iter().for_each(|folder| self.show_if_present(folder.as_ref()));
        }
        for installed in INSTALLED_IN_HOME {
            self.show_if_present(&self.home.join(installed));
        }
        if program.as_encoded_bytes().contains(&b'/') {
            self.add_program(program.as_ref());
        } else if let Some(found) = env::split_paths(&path).map(|it| it.join(program)).find(|it| it.is_file())
        {
            self.add_program(&found);
        }
    }

    fn add_programs(&mut self, folder: &Path) {
        let Some(real) = self.new_and_trusted(folder) else { return self.show_if_present(folder) };
        self.add_installation(&real);
        self.show_if_present(folder);
        // Installers fill these folders with links to where they keep the program.
        if [".local/bin", "bin"].iter().any(|links| real == self.home.join(links)) {
            for entry in fs::read_dir(&real).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    self.add_program(&entry.path());
                }
            }
        }
    }

    fn add_program(&mut self, program: &Path) {
        if let Some(real) = self.new_and_trusted(program).filter(|real| real.is_file()) {
            real.parent().into_iter().for_each(|folder| self.add_installation(folder));
            self.show_if_present(program);
        }
    }

    /// Shows what the programs in `folder` need. A folder that merely has a `bin` may be anything, so only the
    /// usual parts of that are shown.
    fn add_installation(&mut self, folder: &Path) {
        if let Some(whole) = folder.ancestors().filter(|above| self.is_installation(above, folder)).last() {
            return self.show_if_present(whole);
        }
        let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin") || folder.ends_with("sbin"))
        else {
            return;
        };
        let parts: &[&str] = match prefix {
            _ if self.is_too_wide(prefix) => &[],
            _ if prefix == self.home.join(".local") => &["lib"],
            _ => &["lib", "lib64", "libexec", "share", "include"],
        };
        parts.iter().for_each(|part| self.show_if_present(&prefix.join(part)));
    }

    fn is_installation(&self, above: &Path, programs: &Path) -> bool {
        let has = |marker: &&str| above.join(marker).exists();
        above.parent() == Some(Path::new("/opt"))
            || MANAGERS.iter().any(|manager| above.ends_with(manager))
            || programs.parent() == Some(above) && MARKERS.iter().any(has)
    }

    /// Where `path` leads, if that is not shown yet and no agent can have chosen it.
    fn new_and_trusted(&self, path: &Path) -> Option<PathBuf> {
        let route = Route::of(path).ok().filter(|route| route.exists && !self.is_visible(&route.end))?;
        (!route.links.iter().any(|(link, _)| self.is_writable(link))).then_some(route.end)
    }
}

/// Version managers and the like, whose shims need all of the folder.
const MANAGERS: &[&str] = &[
    ".pyenv",
    ".nvm",
    ".rbenv",
    ".nodenv",
    ".asdf",
    ".volta",
    ".sdkman",
    ".linuxbrew",
    ".local/share/mise",
    ".local/share/fnm",
    ".local/share/pnpm",
    "lib/node_modules",
];

/// Beside `bin`, these mark a conda environment, a virtual environment, a JDK and Go.
const MARKERS: &[&str] = &["conda-meta", "pyvenv.cfg", "jmods", "lib/modules", "pkg/tool"];

/// Not on `PATH`, but what is there leads to them.
const INSTALLED_IN_HOME: &[&str] = &[".rustup", ".local/share/uv/python", ".bun/install/global"];
