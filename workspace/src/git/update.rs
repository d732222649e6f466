//! Writes changed [`Items`](super::state::Items) into a git folder.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::command::Git;
use super::config;
use super::side::{Side, Snapshot};
use super::state::{Delta, Key, STASH, STASH_LOG, symbolic, text, values};
use super::transaction::{Expect, Transaction};

/// Changes to one side, which was `before` when they were worked out.
pub struct Update<'a> {
    pub side: &'a Side,
    pub before: &'a Snapshot,
    pub delta: &'a Delta,
}

impl Update<'_> {
    /// Adds all but a reftable's part to `transaction`.
    pub fn prepare(&self, transaction: &mut Transaction) -> anyhow::Result<()> {
        if self.side.reftable.is_none() {
            self.prepare_refs(transaction)?;
        }
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in self.delta {
            match key {
                Key::File(name) => self.put(name, value.as_deref(), transaction)?,
                Key::Setting { file, key } => {
                    settings.entry(file).or_default().push((key.clone(), values(value.as_ref())))
                }
                Key::Ref(_) | Key::Stash => {}
            }
        }
        for (file, changes) in settings {
            let text = self.before.files.get(file).cloned().unwrap_or_default();
            self.put(
                file,
                Some(&config::edit(text, &self.side.folder.path.join(file), &changes)?),
                transaction,
            )?;
        }
        Ok(())
    }

    /// The part of a reftable, which only git can write. Call it while the transaction holds its locks.
    pub fn write_reftable(&self) -> anyhow::Result<()> {
        let Some(git) = &self.side.reftable else { return Ok(()) };
        let refs = || self.delta.iter().filter(|(key, _)| matches!(key, Key::Ref(_)));
        let mut commands = String::new();
        for (key, value) in refs().filter(|(_, value)| value.as_deref().and_then(symbolic).is_none()) {
            let (name, old) = (key.name(), key.ids(self.before.items.get(key)).concat());
            commands += &match value {
                Some(value) => format!("update {name}\0{}\0{old}\0", text(value)),
                None => format!("delete {name}\0{old}\0"),
            };
        }
        if !commands.is_empty() {
            git.run(&["update-ref", "-m", "sandbox", "--no-deref", "-z", "--stdin"]).text(commands)?;
        }
        for (key, target) in refs().filter_map(|(key, value)| Some((key, symbolic(value.as_ref()?)?))) {
            git.run(&["symbolic-ref", "-m", "sandbox", key.name(), target]).text("")?;
        }
        self.delta
            .get(&Key::Stash)
            .map_or(Ok(()), |stash| self.write_stash_with(git, stash.as_deref().map_or("", text)))
    }

    fn prepare_refs(&self, transaction: &mut Transaction) -> anyhow::Result<()> {
        let mut refs = BTreeMap::new();
        for (key, value) in self.delta {
            match key {
                Key::Ref(name) => refs.insert(name.as_str(), value.as_deref().map(text)),
                Key::Stash => refs.insert(STASH, key.ids(value.as_ref()).pop()),
                Key::File(_) | Key::Setting { .. } => None,
            };
        }
        // `a/b` cannot be a file while `a` still is one, nor the other way round, so such a ref is packed.
        let is_removed = |name: &str| refs.get(name) == Some(&None);
        let is_blocked = |name: &str| {
            let folder = format!("{name}/");
            name.match_indices('/').any(|(end, _)| is_removed(&name[..end]))
                || refs.range(folder.as_str()..).next().is_some_and(|(other, _)| other.starts_with(&folder))
        };
        let is_packed = |name: &str| self.before.packed.refs.contains_key(&Key::Ref(name.into()));
        let (packed, loose): (BTreeMap<_, _>, BTreeMap<_, _>) = refs
            .iter()
            .map(|(name, value)| (*name, *value))
            .partition(|(name, value)| value.is_some() && is_blocked(name));

        let expect = Expect::Stamp(self.before.packed.stamp);
        if !packed.is_empty() || loose.iter().any(|(name, value)| value.is_none() && is_packed(name)) {
            let text = repack(&self.before.packed.text, is_removed, &packed);
            transaction.put(&self.side.folder, "packed-refs", Some(&text), expect)?;
        } else if !refs.is_empty() {
            transaction.check(&self.side.folder, "packed-refs", expect);
        }
        for (name, value) in loose {
            self.put(
                name,
                value.map(|value| format!("{value}\n")).as_deref().map(str::as_bytes),
                transaction,
            )?;
        }
        if let Some(stash) = self.delta.get(&Key::Stash) {
            self.put(
                STASH_LOG,
                stash.as_deref().map(|stash| stash_log(self.before, text(stash))).as_deref(),
                transaction,
            )?;
        }
        Ok(())
    }

    fn put(&self, name: &str, contents: Option<&[u8]>, transaction: &mut Transaction) -> std::io::Result<()> {
        transaction.put(
            &self.side.folder,
            name,
            contents,
            Expect::Contents(self.before.files.get(name).cloned()),
        )
    }

    fn write_stash_with(&self, git: &Git, stash: &str) -> anyhow::Result<()> {
        let old = Vec::from_iter(self.before.items.get(&Key::Stash).map_or("", |old| text(old)).lines());
        let new = Vec::from_iter(stash.lines());
        if new.is_empty() {
            return git.run(&["update-ref", "-d", STASH]).text("").map(drop);
        }
        let added = Vec::from_iter(
            new.iter().filter(|it| !old.contains(it)).filter_map(|entry| entry.split_once('\t')),
        );
        for (id, message) in &added {
            git.run(&["update-ref", "--create-reflog", "-m", &format!(" {message}"), STASH, id]).text("")?;
        }
        for (position, _) in old.iter().enumerate().filter(|(_, entry)| !new.contains(entry)) {
            let entry = format!("{STASH}@{{{}}}", old.len() - 1 - position + added.len());
            git.run(&["reflog", "delete", "--updateref", "--rewrite", &entry]).text("")?;
        }
        Ok(())
    }
}

/// The log of a stash. Entries that were there `before` keep their author and date.
pub fn stash_log(before: &Snapshot, stash: &str) -> Vec<u8> {
    let old = before.files.get(STASH_LOG).map(|log| String::from_utf8_lossy(log)).unwrap_or_default();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let (mut log, mut previous, ours) =
        (String::new(), None, format!("sandbox <sandbox@localhost> {now} +0000"));
    for (id, message) in stash.lines().filter_map(|entry| entry.split_once('\t')) {
        let author = old.lines().find_map(|line| line.split('\t').next()?.split_once(&format!(" {id} ")));
        let previous = previous.replace(id.to_owned()).unwrap_or_else(|| "0".repeat(id.len()));
        log +=
            &format!("{previous} {id} {}\t{message}\n", author.map_or(ours.as_str(), |(_, author)| author));
    }
    log.into()
}

/// The text of `packed-refs` without some refs and with others. Each line that stays is as it was.
fn repack(old: &[u8], is_removed: impl Fn(&str) -> bool, added: &BTreeMap<&str, Option<&str>>) -> Vec<u8> {
    let (mut new, mut stays) = (Vec::with_capacity(old.len()), true);
    for line in old.split_inclusive(|&byte| byte == b'\n') {
        stays = match line {
            // It promises that the refs are in order and that tags are peeled.
            [b'#', ..] => added.is_empty(),
            // The commit of the tag above.
            [b'^', ..] => stays,
            _ => !text(line).trim_end().split_once(' ').is_some_and(|(_, name)| is_removed(name)),
        };
        new.extend_from_slice(if stays { line } else { b"" });
    }
    new.extend(
        added.iter().flat_map(|(name, id)| format!("{} {name}\n", id.unwrap_or_default()).into_bytes()),
    );
    new
}
