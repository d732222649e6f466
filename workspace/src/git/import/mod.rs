//! Carries the agent's work from a view to the host's repository.
//!
//! Only the difference from the view's start is carried, so what happened on the host meanwhile stays. The host's
//! git does the writing, and checks each object, name and path as it would those of any stranger.

mod checkout;
mod folders;
mod objects;
mod references;

use anyhow::Context;

use self::references::Keeper;
use super::config::Config;
use super::host::Host;
use super::journal::Record;
use super::refs::Refs;
use super::settings;
use super::sweep::Sweep;
use super::view::{View, imported_settings};
use sandbox_common::text::remark;

/// Imports a view. It can be repeated, if a crash cut it short.
pub fn import(view: &View, record: &Record, sweep: &mut Sweep) -> anyhow::Result<()> {
    let import = |sweep: &mut Sweep| {
        if !view.path().exists() {
            return Ok(());
        }
        sweep.private(&view.path(), true)?;
        let (host, refs) = (Host(view.host.clone(), record.commands()), Refs::read(&view.path())?);
        objects::import(view, &host)?;
        let mut keeper = Keeper::new(&host, &record.run);
        references::import(view, &refs, &host, &mut keeper)?;
        references::import_stash(view, &refs, &host, &mut keeper)?;
        for (position, start) in view.checkouts.iter().enumerate() {
            checkout::import(view, position, start, &mut keeper)?;
        }
        folders::import_worktrees(view, record, sweep, &mut keeper)?;
        keeper.keep_unreachable()?;
        import_settings(view, &host)?;
        folders::import_submodules(&view.path().join("modules"), &view.host.join("modules"), sweep)
    };
    import(sweep)
        .with_context(|| format!("cannot import all of the agent's git work into {}", view.host.display()))
}

/// Upstreams of branches, and the addresses of new submodules.
fn import_settings(view: &View, host: &Host) -> anyhow::Result<()> {
    let config = Config::read(&view.path().join("config"))?;
    let now = imported_settings(&config);
    if now == view.settings {
        return Ok(());
    }
    let hosts = Config::read(&view.host.join("config"))?;
    let on_host = imported_settings(&settings::for_agent(&hosts));
    let keys = now.keys().chain(view.settings.keys().filter(|key| !now.contains_key(*key)));
    for key in keys {
        let (before, after) = (view.settings.get(key), now.get(key));
        if before == after || on_host.get(key) != before {
            continue;
        }
        // The agent does not get to choose where the user's next push or fetch goes.
        let is_known_remote =
            |name: &str| name == "." || hosts.value(&format!("remote.{name}.url")).is_some();
        match after {
            Some(name) if key.ends_with(".remote") && !is_known_remote(name) => {
                remark(format_args!("{key} is not imported: this repository has no remote {name:?}"));
            }
            Some(_) if key.starts_with("submodule.") && before.is_some() => {
                remark(format_args!("{key} is not imported: `git submodule sync` takes it from .gitmodules"));
            }
            Some(value) => {
                drop(host.git(&["config", "--local", "--replace-all", "--", key, value]).text("")?)
            }
            // It fails if the setting comes from an included file, which is not ours to edit.
            None => drop(host.git(&["config", "--local", "--unset-all", "--", key]).text("")),
        }
    }
    Ok(())
}
