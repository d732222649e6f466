//! Lets the agent start a repository where the host's git would open it at once.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::discover::Vacancy;
use super::disk::{self, raw_path};
use super::sweep::Sweep;
use crate::layout::Layout;
use sandbox_common::random;

/// A private folder that is mounted over an empty one. The host gets its contents at the end.
#[derive(Serialize, Deserialize)]
pub struct Stage {
    #[serde(with = "raw_path")]
    pub host: PathBuf,
    #[serde(with = "raw_path")]
    pub folder: PathBuf,
}

impl Stage {
    /// `None` if the place cannot be written, by us or by the agent.
    pub fn create(vacancy: &Vacancy, run: &str, layout: &mut Layout) -> anyhow::Result<Option<Self>> {
        let (host, folder) = match vacancy {
            Vacancy::GitFolder(host) => (host, disk::private_folder(host, run)),
            Vacancy::Submodule { tree, parent } => {
                (tree, disk::private_folder(parent, &format!("{run}-{}", random::hex::<4>())))
            }
        };
        let create =
            || Ok::<_, std::io::Error>(disk::create_private(&folder)? && disk::create_private(host)?);
        if !create().with_context(|| format!("cannot reserve {}", host.display()))? {
            return Ok(None);
        }
        layout.cover(host, &folder);
        Ok(Some(Self { host: host.clone(), folder }))
    }

    /// Disarms what the agent made, and moves it to the host's folder.
    pub fn finish(&self, sweep: &mut Sweep) -> anyhow::Result<()> {
        sweep.private(&self.folder, self.host.ends_with(".git"))?;
        let names = disk::names(&self.folder)?;
        ensure!(
            !names.iter().any(|name| disk::exists(&self.host.join(name))),
            "{} was filled both on the host and in the sandbox",
            self.host.display()
        );
        for name in names {
            fs::rename(self.folder.join(&name), self.host.join(&name))
                .with_context(|| format!("cannot fill {}", self.host.display()))?;
        }
        Ok(())
    }
}
