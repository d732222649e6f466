//! The limits on memory and processors, by which runtimes size their heaps and thread pools.

use std::fs;
use std::path::Path;

use super::plan::Layout;
use crate::files::route::Route;

impl Layout {
    /// Shows this process's own cgroups, read-only, where a container would have them.
    pub fn add_cgroups(&mut self) {
        for line in fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
            let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let controller =
                controllers.split(',').find(|name| ["", "cpu", "cpuset", "memory"].contains(name));
            let Some(Ok(route)) = controller.map(|name| Route::of(&Path::new(ROOT).join(name))) else {
                continue;
            };
            // A container may be told a path on its host, and yet have that cgroup at the top.
            let own = Some(route.end.join(path.trim_start_matches('/'))).filter(|own| own.is_dir());
            let own = own.unwrap_or_else(|| route.end.clone());
            if !path.contains("..") && LIMITS.iter().any(|file| own.join(file).exists()) {
                self.lend(&route.end, &own);
                self.add_links(route);
            }
        }
    }
}

const ROOT: &str = "/sys/fs/cgroup";
const LIMITS: &[&str] =
    &["memory.max", "cpu.max", "memory.limit_in_bytes", "cpu.cfs_quota_us", "cpuset.cpus"];
