//! The whole list of mounts, in the order in which they are made.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use nix::unistd::gethostname;

use crate::network::RESOLVER;
use crate::{Access, Mount, MountKind};

/// Adds what every sandbox has. A folder comes before what lies in it, and no target comes twice.
pub fn complete(given: Vec<Mount>) -> Vec<Mount> {
    let (pins, given): (Vec<_>, Vec<_>) =
        given.into_iter().partition(|mount| matches!(mount.kind, MountKind::Pin));
    // Any other mount pins its target as well, so it may take a pin's place.
    let all = pins.into_iter().chain(private_folders()).chain(given).chain(name_service());
    let by_target: BTreeMap<_, _> = all.map(|mount| (mount.target, mount.kind)).collect();
    by_target.into_iter().map(|(target, kind)| Mount { target, kind }).collect()
}

/// The mount in which the one at `index` lies.
pub fn enclosing(mounts: &[Mount], index: usize) -> Option<&Mount> {
    let find = |folder: &Path| mounts.binary_search_by(|mount| mount.target.as_path().cmp(folder)).ok();
    let above = mounts[index].target.ancestors().skip(1).filter_map(find).map(|found| &mounts[found]);
    above.into_iter().find(|mount| !matches!(mount.kind, MountKind::Pin))
}

/// What must not be renamed in the bind at `index`, lest a mount move with it. The deepest come first.
pub fn pins(mounts: &[Mount], index: usize) -> Vec<&Path> {
    let bind = &mounts[index].target;
    let mut pins = Vec::new();
    for (inner, mount) in mounts.iter().enumerate().skip(index + 1) {
        if !mount.target.starts_with(bind) {
            break;
        }
        if enclosing(mounts, inner).is_some_and(|outer| outer.target == *bind) {
            let own = usize::from(!matches!(mount.kind, MountKind::Pin));
            pins.extend(mount.target.ancestors().skip(own).take_while(|folder| folder != bind));
        }
    }
    pins.sort_by_key(|&path| Reverse(path));
    pins.dedup();
    pins
}

fn private_folders() -> impl Iterator<Item = Mount> {
    let scratch =
        ["/tmp", "/var/tmp", "/run", "/dev/shm"].map(|folder| Mount::new(folder, MountKind::Scratch));
    // Read-only, so that uid 0 cannot change the host's device files. The devices still take writes.
    let devices = ["null", "zero", "full", "random", "urandom", "tty"]
        .map(|name| Mount::shared(Path::new("/dev").join(name), Access::Read));
    let links = [
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
        ("/dev/ptmx", "pts/ptmx"),
        ("/var/run", "/run"),
    ];
    let links = links.map(|(link, place)| Mount::new(link, MountKind::Link(place.into())));
    scratch.into_iter().chain(devices).chain(links)
}

/// Every name but localhost goes to our resolver, and none to a daemon of the host.
fn name_service() -> impl Iterator<Item = Mount> {
    let host = gethostname().unwrap_or_default();
    let files = [
        ("/etc/resolv.conf", format!("nameserver {RESOLVER}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {}\n::1 localhost ip6-localhost\n", host.display())),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
    ];
    let present = files.into_iter().filter(|(file, _)| fs::symlink_metadata(file).is_ok());
    present.map(|(file, contents)| Mount::file(file, contents))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_that_lead_to_a_mount_are_pinned_in_the_bind_that_holds_them() {
        let mounts = complete(vec![
            Mount::file("/w/a/b/secret", ""),
            Mount::shared("/w/sub/x", Access::Write),
            Mount::file("/w/sub/x/y/z", ""),
            Mount::new("/w/link", MountKind::Pin),
            Mount::shared("/w", Access::Write),
            Mount::file("/w-other/c/d", ""),
        ]);
        let index = mounts.iter().position(|mount| mount.target == Path::new("/w")).unwrap();
        assert_eq!(pins(&mounts, index), ["/w/sub", "/w/link", "/w/a/b", "/w/a"].map(Path::new));
    }
}
