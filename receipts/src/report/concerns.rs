//! What deserves a look, with which the report opens.

use std::collections::BTreeMap;
use std::net::IpAddr;

use sandbox_common::text::count;
use serde::Serialize;

use super::text::plain;
use crate::{Call, Kind, Verification};

/// For each kind and run, how often it happened and the first time.
#[derive(Default)]
pub struct Concerns(BTreeMap<(Topic, String), Concern>);

#[derive(Serialize)]
pub struct Concern {
    pub topic: Topic,
    pub count: u64,
    pub run: String,
    pub agent: String,
    pub first: String,
}

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    PrivateToPublic,
    DirectAddress,
    LargeUpload,
    HeldFile,
    StartupFiles,
    RemoteImages,
    Secret,
    StrangersText,
}

impl Topic {
    pub fn title(&self) -> &'static str {
        match self {
            Self::PrivateToPublic => "Write to a public place after a private read",
            Self::DirectAddress => "Attempt to reach an address directly",
            Self::LargeUpload => "Large upload",
            Self::HeldFile => "Workspace change held for review",
            Self::StartupFiles => "Write to start-up files",
            Self::RemoteImages => "Write with remote images",
            Self::Secret => "Attempt to send a secret",
            Self::StrangersText => "Strangers' text was read",
        }
    }
}

impl Concerns {
    pub fn add_log(&mut self, log: &Verification) {
        for file in log.workspace.iter().flat_map(|it| &it.files).filter(|file| file.held) {
            self.note(Topic::HeldFile, log.run(), log.subject().0, || {
                format!("{} ({})", file.path, file.change)
            });
        }
    }

    pub fn add_call(&mut self, run: &str, call: &Call) {
        // A write repeats what was read before it. That is news only if no call read it, as with a job's event.
        let is_repeat = call.write && self.0.contains_key(&(Topic::StrangersText, run.to_owned()));
        let mut note = |topic, detail: &dyn Fn() -> String| {
            let by = call.program.as_ref().map(|program| format!(" by {program}")).unwrap_or_default();
            let first =
                || format!("{}{by}{} ({}, line {})", call.request(), detail(), call.decision, call.seq);
            self.note(topic, run, &call.agent, first);
        };
        let after =
            || call.private_read.as_ref().map(|it| format!(", after reading {it}")).unwrap_or_default();
        for word in &call.always_ask {
            match word.as_str() {
                "private-to-public" => note(Topic::PrivateToPublic, &after),
                "startup-files" => note(Topic::StartupFiles, &String::new),
                "remote-images" => note(Topic::RemoteImages, &String::new),
                _ => {}
            }
        }
        if !call.strangers.is_empty() && !is_repeat {
            note(Topic::StrangersText, &|| format!(", from {}", call.strangers.join(", ")));
        }
        if call.kind == Kind::Tunnel && call.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
            note(Topic::DirectAddress, &String::new);
        }
        if call.reason.as_deref() == Some("secret") {
            note(Topic::Secret, &String::new);
        }
        if let Some(sent @ LARGE_UPLOAD..) = call.traffic.map(|it| it.sent).or(call.body_bytes) {
            note(Topic::LargeUpload, &|| format!(", {}", count(sent, "byte")));
        }
    }

    pub fn all(&self) -> Vec<&Concern> {
        self.0.values().collect()
    }

    fn note(&mut self, topic: Topic, run: &str, agent: &str, first: impl FnOnce() -> String) {
        let new =
            || Concern { topic, count: 0, run: plain(run), agent: plain(agent), first: plain(&first()) };
        self.0.entry((topic, run.to_owned())).or_insert_with(new).count += 1;
    }
}

const LARGE_UPLOAD: u64 = 1_000_000;
