//! What a run did to its workspace.

use serde::{Deserialize, Serialize};

/// The files that a run changed, as its closing record lists them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    /// The held ones first.
    pub files: Vec<ChangedFile>,
    /// How many more there were than a record has room for.
    pub unlisted: u64,
}

/// One file, by its path from the top of the workspace. The agent chose the path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    /// `added`, `changed` or `deleted`.
    pub change: String,
    /// Whether the change waits for a person to accept it.
    pub held: bool,
}

impl FromIterator<ChangedFile> for Changes {
    fn from_iter<I: IntoIterator<Item = ChangedFile>>(all: I) -> Self {
        let mut files = Vec::from_iter(all);
        files.sort_by_key(|file| !file.held);
        let mut bytes = 0;
        let fits = |file: &&ChangedFile| {
            bytes += file.path.len() + BYTES_AROUND_A_PATH;
            bytes <= MOST_BYTES
        };
        let listed = files.iter().take_while(fits).count();
        let unlisted = files.drain(listed..).count() as u64;
        Self { files, unlisted }
    }
}

/// JSON may spell a byte with six, and the record must stay below 16 MiB.
const MOST_BYTES: usize = 2 << 20;
const BYTES_AROUND_A_PATH: usize = 48;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_of_files_crowds_out_a_held_one_or_overfills_the_record() {
        let file =
            |number| ChangedFile { path: "\x01".repeat(4000), change: "added".into(), held: number == 1999 };
        let changes: Changes = (0..2000).map(file).collect();
        assert!(changes.files[0].held);
        assert_eq!(changes.files.len() as u64 + changes.unlisted, 2000);
        assert!(serde_json::to_vec(&changes).unwrap().len() < crate::chain::LONGEST_LINE - 1000);
    }
}
