//! The ceiling's file: one table, `[ceiling]`, with an agent's keys.

use std::path::Path;

use toml::de::DeTable;

use super::node::Node;
use super::{agents, read_text, with_root};
use crate::agent::Limited;
use crate::{ApprovalMode, Ceiling, Patterns, Problem};

impl Ceiling {
    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Self::parse(path, read_text(path, "ceiling")?)
    }

    /// Whether a file is meant as a ceiling, and not as a policy. A pipe is left unread.
    pub fn is_in(path: &Path) -> bool {
        let has_table = |text: String| {
            DeTable::parse(&text).is_ok_and(|top| top.get_ref().keys().any(|key| key.get_ref() == "ceiling"))
        };
        path.is_file() && read_text(path, "ceiling").is_ok_and(has_table)
    }

    pub(crate) fn parse(path: &Path, text: String) -> Result<Self, Problem> {
        with_root(&path.display().to_string(), text, &["version", "ceiling"], |root, digest| {
            let table = root.require("ceiling")?;
            let (mut limits, fields) = agents::limits(table)?;
            if let Some((key, _)) = table.entries()?.iter().find(|(key, _)| UNLIMITED.contains(&key.name)) {
                return Err(key
                    .origin
                    .problem(format!("`{}` admits nothing, so a ceiling cannot limit it", key.name)));
            }
            // A ceiling that names some operations says nothing of the others.
            limits.approval.default.push(Limited { mode: ApprovalMode::Skip, repos: Patterns::default() });
            let ports = fields.read("ports", Node::entries)?.unwrap_or_default();
            let keys =
                table.entries()?.into_iter().chain(ports).map(|(key, _)| key.name.to_owned()).collect();
            let credentials = fields.read("credentials", Node::texts)?.unwrap_or_default();
            Ok(Self { file: path.to_owned(), digest, keys, limits, credentials })
        })
    }
}

const UNLIMITED: [&str; 2] = ["approval_wait", "profile"];
