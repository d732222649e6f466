//! Ready-made lists of rules, kept as data in `presets/`.

use crate::file::nearest;

/// A named list of operations.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    /// Its name.
    pub name: &'static str,
    text: &'static str,
}

macro_rules! presets {
    ($($name:literal),*) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../presets/", $name, ".txt")) }),*]
    };
}

impl Preset {
    /// Every preset.
    pub const ALL: &[Self] = presets![
        "read-only",
        "coding-agent",
        "ci-ops",
        "code-review",
        "discussion-moderator",
        "issue-triage",
        "maintainer",
        "notification-inbox",
        "pr-author",
        "release-manager",
        "repo-explorer",
        "security-audit"
    ];

    /// The preset with this name, or an error that suggests one.
    pub fn find(name: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|preset| preset.name.eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| {
            let suggestion = nearest(name, Self::ALL.iter().map(|preset| preset.name));
            format!("unknown preset `{name}`{suggestion} (`sandbox policy presets` lists them)")
        })
    }

    /// What it is for, in one line.
    pub fn description(self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// Its rules, after those that every preset has.
    pub fn rules(self) -> impl Iterator<Item = &'static str> {
        let lines = include_str!("../presets/every.txt").lines().chain(self.text.lines());
        lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
    }
}
