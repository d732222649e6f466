//! Questions in git's own protocol (version 2). One answers for any number of branches, and none counts
//! against the API's quota.

use std::collections::BTreeSet;

use bytes::Bytes;
use sandbox_policies::Repository;
use sandbox_policies::call::Refusal;

use crate::base::api::{Api, unavailable};
use crate::base::packet::{self, FLUSH};
use crate::pack::object::Id;

/// The tip of every branch.
pub(super) async fn tips(api: Api<'_>, repository: &Repository) -> Result<BTreeSet<Id>, Refusal> {
    let lines = ask(api, repository, "ls-refs", ["ref-prefix refs/heads/".into()]).await?;
    let mut tips = BTreeSet::new();
    for line in lines {
        let (id, name) = line.split_at_checked(40).ok_or_else(garbled)?;
        // The prefix is only a hint, which a server may ignore.
        if name.starts_with(b" refs/heads/") {
            tips.insert(Id::parse(id).ok_or_else(garbled)?);
        }
    }
    Ok(tips)
}

/// A pack of the commits that `wants` reach and `haves` do not, without their trees.
pub(super) async fn beyond(
    api: Api<'_>,
    repository: &Repository,
    wants: &BTreeSet<Id>,
    haves: &BTreeSet<Id>,
) -> Result<Bytes, Refusal> {
    let ids = wants.iter().map(|id| format!("want {id}")).chain(haves.iter().map(|id| format!("have {id}")));
    let options = ["no-progress", "filter tree:0", "done"].map(String::from);
    let lines = ask(api, repository, "fetch", ids.chain(options)).await?;
    let mut pack = Vec::new();
    for line in lines.iter().skip_while(|line| line.trim_ascii_end() != b"packfile").skip(1) {
        match line.split_first() {
            Some((1, data)) => pack.extend_from_slice(data),
            Some((2, _)) => {}
            _ => return Err(garbled()),
        }
    }
    Ok(pack.into())
}

/// The lines of the answer to one command.
async fn ask(
    api: Api<'_>,
    repository: &Repository,
    command: &str,
    arguments: impl IntoIterator<Item = String>,
) -> Result<Vec<Vec<u8>>, Refusal> {
    let line = |text: String| packet::frame(format!("{text}\n").as_bytes());
    let mut request = [&line(format!("command={command}")), DELIMITER].concat();
    request.extend(arguments.into_iter().flat_map(line));
    request.extend(FLUSH);

    let answer = api.upload_pack(repository, request).await?;
    let (mut rest, mut lines) = (&answer[..], Vec::new());
    while let Some(line) = packet::read(&mut rest).map_err(|_| garbled())? {
        if let Some(error) = line.strip_prefix(b"ERR ") {
            let error = String::from_utf8_lossy(error.trim_ascii_end());
            return Err(unavailable(format_args!("GitHub answered: {error:.200}")));
        }
        lines.push(line);
    }
    Ok(lines)
}

pub(super) fn garbled() -> Refusal {
    unavailable("GitHub's answer about the history cannot be read")
}

const DELIMITER: &[u8] = b"0001";
