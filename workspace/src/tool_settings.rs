//! The user's settings for version managers and package managers, so that these act inside as they do outside.

use std::env;
use std::path::{Path, PathBuf};

use crate::environment::{Environment, Secrets};
use crate::layout::Layout;

/// Shows each file of settings without its credentials, unless the agent has written one of its own.
pub fn apply(layout: &mut Layout, environment: &mut Environment, secrets: &Secrets) {
    for path in IN_HOME {
        let Some(text) = layout.read_users(&source(layout.home(), path)) else { continue };
        let text = if path.ends_with(".xml") { mirrors(&text) } else { text };
        if layout.read_agents(path).is_some_and(|own| own.is_empty()) {
            layout.add_to_home(path, without_proxies(&secrets.remove_lines(&text)));
        }
    }
    // mise keeps a link for each file of settings that the user trusts.
    for path in [".local/state/mise/trusted-configs", ".local/state/mise/ignored-configs"] {
        layout.lend_redacted(path.as_ref(), &source(layout.home(), path), secrets);
    }

    let Some(workspace) = layout.workspace().map(Path::to_owned) else { return };
    // A version manager looks for these in each folder above the project.
    let above = workspace.ancestors().skip(1).filter(|folder| folder.parent().is_some());
    for file in above.flat_map(|folder| VERSION_FILES.iter().map(|name| folder.join(name))) {
        if file.is_file()
            && !layout.is_visible(&file)
            && let Some(text) = layout.read_users(&file)
        {
            layout.add_file(file, secrets.remove_lines(&text));
        }
    }
    keep_pnpm_store(&workspace, layout, environment);
}

/// Where the user has what the agent finds at `path` in its home.
fn source(home: &Path, path: &str) -> PathBuf {
    let moved = MOVED_BY.iter().find_map(|(variable, folder)| {
        let rest = Path::new(path).strip_prefix(folder).ok()?;
        Some(PathBuf::from(env::var_os(variable)?).join(rest)).filter(|moved| moved.is_absolute())
    });
    moved.unwrap_or_else(|| home.join(path))
}

/// The rest of Maven's settings is logins and proxies.
fn mirrors(settings: &str) -> String {
    let found = settings.split_once("<mirrors>").and_then(|(_, rest)| rest.split_once("</mirrors>"));
    format!("<settings><mirrors>{}</mirrors></settings>\n", found.map_or("", |(mirrors, _)| mirrors))
}

/// Inside, every host is reached directly and shows the run's own certificate.
fn without_proxies(text: &str) -> String {
    let is_kept = |line: &&str| {
        let name = line.split(['=', ':', ' ']).next().unwrap_or_default().to_ascii_lowercase();
        !CONNECTION_SETTINGS.contains(&name.replace(['-', '_'], "").as_str())
    };
    text.split_inclusive('\n').filter(is_kept).collect()
}

/// pnpm refuses a `node_modules` that names another store than its own, and left alone it would choose another:
/// it wants one that it can link from, and no link crosses a mount. So it gets a private store at the host's path.
fn keep_pnpm_store(workspace: &Path, layout: &mut Layout, environment: &mut Environment) {
    let named = layout.read_users(&workspace.join("node_modules/.modules.yaml")).and_then(|modules| {
        let line = modules.lines().find_map(|line| line.split_once("storeDir"))?.1;
        Some(Path::new(line.trim_matches([' ', ':', ',', '"', '\''])).parent()?.to_owned())
    });
    let store = named.unwrap_or_else(|| source(layout.home(), ".local/share/pnpm/store"));
    let is_plain = store.is_absolute() && crate::layout::real_path(&store) == store;
    if !is_plain || layout.is_visible(&store) || !workspace.join("package.json").exists() {
        return;
    }
    if !(store.starts_with(layout.home_inside()) || store.is_dir() && layout.add_scratch(&store)) {
        return;
    }
    environment.set_default("pnpm_config_store_dir", &store);
    // Before version 11 it reads npm's variables, and npm warns of any that it does not know.
    layout.add_to_home(".config/pnpm/rc", format!("store-dir={}\n", store.display()));
}

const IN_HOME: &[&str] = &[
    ".asdfrc",
    ".bunfig.toml",
    ".cargo/config.toml",
    ".condarc",
    ".config/go/env",
    ".config/mise/config.toml",
    ".config/mise/mise.toml",
    ".config/pip/pip.conf",
    ".config/pnpm/config.yaml",
    ".config/uv/.python-version",
    ".config/uv/uv.toml",
    ".m2/settings.xml",
    ".npmrc",
    ".pip/pip.conf",
    ".tool-versions",
    ".yarnrc",
    ".yarnrc.yml",
];
const VERSION_FILES: &[&str] = &[
    ".tool-versions",
    "mise.toml",
    ".mise.toml",
    ".python-version",
    ".node-version",
    ".nvmrc",
    ".ruby-version",
];
const MOVED_BY: &[(&str, &str)] = &[
    ("CARGO_HOME", ".cargo"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];
const CONNECTION_SETTINGS: &[&str] =
    &["proxy", "httpproxy", "httpsproxy", "ca", "cafile", "cainfo", "cert", "httpscafilepath", "sslverify"];
