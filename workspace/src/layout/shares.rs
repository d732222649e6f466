//! The working directory, and the paths of `read` and `write`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use sandbox_host::secret_path;
use sandbox_policies::Agent;
use sandbox_runner::{Access, Mount, MountKind};

use super::plan::{Layout, Zone};
use crate::files::route::Route;
use sandbox_common::text::remark;

impl Layout {
    /// Shares `top`, which is or holds `directory`, and the agent's paths. Returns where the command starts.
    pub fn share(&mut self, top: &Path, directory: &Path, agent: &Agent) -> anyhow::Result<PathBuf> {
        let mut shares = Vec::new();
        for (key, paths, access) in
            [("read", &agent.read, Access::Read), ("write", &agent.write, Access::Write)]
        {
            for typed in paths {
                let route = route_to(typed).with_context(|| format!("cannot share {typed:?} (`{key}`)"))?;
                shares.push((route, access));
            }
        }

        let is_read_only = |path: &Path| {
            shares.iter().rfind(|(route, _)| route.end == path).is_some_and(|it| it.1 == Access::Read)
        };
        // Whoever names the repository in `read` means the agent to write less than all of it.
        self.top = if is_read_only(top) { directory } else { top }.to_owned();
        if self.may_be_workspace(&self.top) && !self.is_among_credentials(directory) {
            let access = if is_read_only(directory) { Access::Read } else { Access::Write };
            shares.insert(0, (Route::of(&self.top)?, access));
            if self.top != directory {
                remark(format_args!("the workspace is the whole repository, {}", top.display()));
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

        if !self.is_exposed(directory) && !self.readable.iter().any(|path| directory.starts_with(path)) {
            remark(format_args!(
                "{} holds too much to hand to an agent, so it is not shared: start in a project's folder, \
                 or name paths with --read and --write",
                directory.display()
            ));
        }
        Ok(if self.is_visible(directory) { directory.to_owned() } else { self.home_inside() })
    }

    /// Whether a folder is shared without being named, if a run starts in it.
    pub fn may_be_workspace(&self, folder: &Path) -> bool {
        !self.is_too_wide(folder) && !self.is_among_credentials(folder)
    }

    /// Lets the agent add a worktree beside the workspace, where the host keeps it. Returns each folder that exists
    /// only inside, with where it is kept.
    pub(crate) fn keep_beside_workspace(&mut self, run: &str) -> anyhow::Result<Vec<[PathBuf; 2]>> {
        let mut private =
            Vec::from_iter(self.home_outside().map(|kept| [self.home_inside(), kept.to_owned()]));
        let above = self
            .workspace()
            .filter(|top| top.join(".git").exists())
            .and_then(Path::parent)
            .map(Path::to_owned);
        let is_free = |above: &PathBuf| {
            !above.starts_with(&self.home) && !self.is_too_wide(above) && !self.is_visible(above)
        };
        if let Some(above) = above.filter(is_free) {
            let kept = self.homes.join(".beside").join(run);
            sandbox_common::private::create_folder(&kept)
                .with_context(|| format!("cannot make {}", kept.display()))?;
            self.mounts.push(Mount::new(&above, MountKind::Bind(kept.clone(), Access::Own)));
            private.push([above, kept]);
        }
        Ok(private)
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
