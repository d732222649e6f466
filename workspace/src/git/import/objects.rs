//! The objects that the agent made or fetched. Each is hashed anew, so none can pose as another.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::git::disk;
use crate::git::host::Host;
use crate::git::refs::is_id;
use crate::git::view::View;

pub fn import(view: &View, host: &Host) -> anyhow::Result<()> {
    let objects = view.path().join("objects");
    import_packs(&objects.join("pack"), host)?;
    import_loose(&objects, &view.folder, host)?;
    import_shallow(view, host)?;
    Ok(import_large_files(&view.path().join("lfs/objects"), &view.host.join("lfs/objects"))?)
}

fn import_packs(folder: &Path, host: &Host) -> anyhow::Result<()> {
    let packs = disk::names(folder)?.into_iter().map(|name| folder.join(name));
    // One without an index was still arriving.
    for pack in
        packs.filter(|file| file.extension() == Some("pack".as_ref()) && file.with_extension("idx").exists())
    {
        let mut arguments = vec!["index-pack", "--stdin"];
        arguments.extend(pack.with_extension("promisor").exists().then_some("--promisor"));
        host.git(&arguments).reading(File::open(pack)?)?;
    }
    Ok(())
}

fn import_loose(objects: &Path, private: &Path, host: &Host) -> anyhow::Result<()> {
    // Linked into a folder of their own, so that git reads no index, graph or alternate of the agent's.
    let loose = private.join("loose");
    disk::remove(&loose)?;
    let mut ids = String::new();
    for prefix in disk::names(objects)?.into_iter().filter(|name| name.len() == 2) {
        for rest in disk::names(&objects.join(&prefix))? {
            let id = format!("{}{}", prefix.display(), rest.display());
            if is_id(&id) {
                fs::create_dir_all(loose.join(&prefix))?;
                let (from, to) = (objects.join(&prefix).join(&rest), loose.join(&prefix).join(&rest));
                fs::hard_link(&from, &to).or_else(|_| disk::copy_with_time(&from, &to))?;
                ids += &(id + "\n");
            }
        }
    }
    if ids.is_empty() {
        return Ok(());
    }
    fs::create_dir(loose.join("pack"))?;
    let among_loose = |arguments: &[&str]| host.git(arguments).with("GIT_OBJECT_DIRECTORY", &loose);
    // A crash can leave an object empty.
    let checked = among_loose(&["cat-file", "--batch-check=%(objectname)"]).text(ids)?;
    let whole: Vec<_> = checked.lines().filter(|line| is_id(line)).collect();
    let input: String = whole.iter().flat_map(|id| [id, "\n"]).collect();
    let name =
        among_loose(&["pack-objects", "--quiet", "--window=0"]).path(&loose.join("all")).text(input)?;
    let reader: &[&str] =
        if whole.len() < FEW_OBJECTS { &["unpack-objects", "-q"] } else { &["index-pack", "--stdin"] };
    host.git(reader).reading(File::open(loose.join(format!("all-{name}.pack")))?)?;
    Ok(())
}

/// History is cut only where it is really missing. A false cut would let `git gc` remove what lies behind it.
fn import_shallow(view: &View, host: &Host) -> anyhow::Result<()> {
    let now = disk::read_text(&view.path().join("shallow"))?;
    if now == view.shallow {
        return Ok(());
    }
    let file = view.host.join("shallow");
    let on_host = disk::read_text(&file)?;
    let candidates: BTreeSet<_> = now.lines().chain(on_host.lines()).filter(|line| is_id(line)).collect();
    let mut cuts = String::new();
    for id in candidates {
        let Ok(commit) = host.git(&["cat-file", "commit", id]).text("") else { continue };
        let mut parents =
            commit.lines().take_while(|line| !line.is_empty()).filter_map(|it| it.strip_prefix("parent "));
        if parents.any(|parent| host.git(&["cat-file", "-e", parent]).text("").is_err()) {
            cuts.extend([id, "\n"]);
        }
    }
    Ok(if cuts.is_empty() { disk::remove(&file) } else { fs::write(file, cuts) }?)
}

/// git-lfs names each file by its SHA-256.
fn import_large_files(from: &Path, to: &Path) -> io::Result<()> {
    for name in disk::names(from)? {
        let (source, target) = (from.join(&name), to.join(&name));
        if source.is_dir() {
            import_large_files(&source, &target)?;
        } else if !disk::exists(&target) && *name == *digest(&source)? {
            fs::create_dir_all(to)?;
            fs::rename(&source, &target).or_else(|_| disk::copy_with_time(&source, &target))?;
        }
    }
    Ok(())
}

fn digest(file: &Path) -> io::Result<String> {
    let (mut file, mut digest, mut piece) = (File::open(file)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut piece)? {
            0 => return Ok(hex::encode(digest.finalize())),
            length => digest.update(&piece[..length]),
        }
    }
}

/// As in git itself, fewer are stored loose and more as a pack.
const FEW_OBJECTS: usize = 100;
