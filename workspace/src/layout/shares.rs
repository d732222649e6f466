//! The working directory, and the paths of `read` and `write`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use sandbox_host::secret_path;
use sandbox_policies::Agent;
use sandbox_runner::{Access, Mount};

use super::{Layout, Route, Zone};
use sandbox_common::text::remark;

impl Layout {
    /// Shares `directory` and the agent's paths. Returns where the command starts.
    pub fn share(&mut self, directory: &Path, agent: &Agent) -> anyhow::Result<PathBuf> {
        let mut shares = Vec::new();
        if !self.is_too_wide(directory) && !self.is_among_credentials(directory) {
            shares.push((Route::of(directory)?, Access::Write));
        }
        for (key, paths, access) in
            [("read", &agent.read, Access::Read), ("write", &agent.write, Access::Write)]
        {
            for typed in paths {
                let route = route_to(typed).with_context(|| format!("cannot share {typed:?} (`{key}`)"))?;
                shares.push((route, access));
            }
        }

        for (route, access) in &shares {
            let zone = if *access == Access::Write { Zone::Writable } else { Zone::Readable };
            self.add(Mount::shared(&route.end, *access), zone);
        }
        for (route, _) in shares {
            self.refuse_planted_link(&route)?;
            let list = if self.is_exposed(&route.end) { &mut self.writable } else { &mut self.readable };
            if !list.contains(&route.end) {
                list.push(route.end.clone());
            }
            self.add_links(route);
        }

        self.workspace = Some(directory.to_owned()).filter(|directory| self.is_exposed(directory));
        if self.workspace.is_none() && !self.readable.iter().any(|path| directory.starts_with(path)) {
            remark(format_args!(
                "{} holds too much to hand to an agent, so it is not shared: start in a project's folder, \
                 or name paths with --read and --write",
                directory.display()
            ));
        }
        Ok(if self.is_visible(directory) { directory.to_owned() } else { self.home_inside() })
    }

    /// An agent could have made the link in an earlier run, to have this one share something else.
    fn refuse_planted_link(&self, route: &Route) -> anyhow::Result<()> {
        let holder = |link: &Path| {
            link.ancestors().find(|above| self.zones.get(*above) == Some(&Zone::Writable)).map(Path::to_owned)
        };
        for (link, _) in &route.links {
            if holder(link).is_some_and(|holder| !route.end.starts_with(holder)) {
                bail!(
                    "{} is a link that the agent can change: if you mean to share {}, name that",
                    link.display(),
                    route.end.display()
                );
            }
        }
        Ok(())
    }

    /// Makes sure that a file which the runner is to write is not a link that an agent left.
    pub fn check_output(&self, file: &Path) -> anyhow::Result<()> {
        let route = Route::of(file)?;
        if let Some((link, _)) = route.links.iter().find(|(link, _)| self.is_writable(link)) {
            bail!("{} is a link that the agent can change: name a path without one", link.display());
        }
        Ok(())
    }
}

fn route_to(typed: &str) -> anyhow::Result<Route> {
    let route = Route::of(&secret_path(if typed == "~" { "~/" } else { typed }))?;
    ensure!(route.exists, "{} does not exist: create it first", route.end.display());
    let is_kernels =
        route.end.starts_with("/proc") || ["/", "/dev"].iter().any(|it| route.end == Path::new(it));
    ensure!(!is_kernels, "the sandbox has its own {}: name the folders that are needed", route.end.display());
    Ok(route)
}
