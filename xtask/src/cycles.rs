//! Finds source files that depend on each other in a circle. Cargo rules that out only between crates.
//!
//! A file depends on the file that defines what it names. Re-exports are followed, and are no dependence
//! in themselves. Test modules and the insides of macros are left out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

pub fn run() -> anyhow::Result<()> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent folder")?;
    std::env::set_current_dir(top)?;
    let roots = Command::new("git").args(["ls-files", "*/lib.rs", "*/main.rs"]).output()?;
    ensure!(roots.status.success(), "git cannot list the project's files");
    let mut count = 0;
    for root in str::from_utf8(&roots.stdout)?.lines() {
        for cycle in cycles(Path::new(root))? {
            println!("{cycle}");
            count += 1;
        }
    }
    ensure!(count == 0, "these files depend on each other: move what they share to a file of its own");
    Ok(())
}

/// The shortest circle through each file that is on one, with what each file needs of the next.
fn cycles(root: &Path) -> anyhow::Result<Vec<String>> {
    let mut modules = Modules::default();
    modules.load(Vec::new(), root, root.parent().unwrap_or(root), &parse(root)?)?;
    let mut needs: BTreeMap<&Path, BTreeMap<&Path, BTreeSet<String>>> = BTreeMap::new();
    for (name, module) in &modules.0 {
        let own = needs.entry(&module.file).or_default();
        for (home, item) in module.mentions.iter().filter_map(|path| modules.home(name, path, true, 0)) {
            own.entry(home).or_default().insert(item);
        }
        own.remove(&*module.file);
    }
    let (mut found, mut reported) = (Vec::new(), BTreeSet::<&Path>::new());
    for &start in needs.keys() {
        let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(route) = routes.pop_front().filter(|_| !reported.contains(start)) {
            for &next in needs[route[route.len() - 1]].keys().filter(|&&next| seen.insert(next)) {
                let longer = [&route[..], &[next]].concat();
                if next == start {
                    let step =
                        |pair: &[&Path]| format!("{:?} of {}", needs[pair[0]][pair[1]], pair[1].display());
                    let steps: Vec<_> = longer.windows(2).map(step).collect();
                    found.push(format!("{} needs {}", start.display(), steps.join(", which needs ")));
                    reported.extend(&route);
                }
                routes.push_back(longer);
            }
        }
    }
    Ok(found)
}

type Segments = Vec<String>;

#[derive(Default)]
struct Modules(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, Segments>,
    mentions: BTreeSet<Segments>,
}

impl Modules {
    /// `folder` holds the files of the module's children.
    fn load(&mut self, name: Segments, file: &Path, folder: &Path, items: &[Item]) -> anyhow::Result<()> {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            let Item::Mod(child) = item else {
                module.visit_item(item);
                continue;
            };
            let is_test = |attribute: &syn::Attribute| {
                attribute
                    .meta
                    .require_list()
                    .is_ok_and(|it| it.path.is_ident("cfg") && it.tokens.to_string() == "test")
            };
            if child.attrs.iter().any(is_test) {
                continue;
            }
            let (name, folder) =
                ([&name[..], &[child.ident.to_string()]].concat(), folder.join(child.ident.to_string()));
            match &child.content {
                Some((_, items)) => self.load(name, file, &folder, items)?,
                None => {
                    let file = Some(folder.join("mod.rs"))
                        .filter(|it| it.exists())
                        .unwrap_or(folder.with_extension("rs"));
                    self.load(name, &file, &folder, &parse(&file)?)?;
                }
            }
        }
        self.0.insert(name, module);
        Ok(())
    }

    /// The item that `path` names in the module `from`, with its file. `None` for a module itself, and for
    /// a path that starts with a name of another crate or of `from` itself.
    fn home(&self, from: &[String], path: &[String], is_start: bool, depth: u8) -> Option<(&Path, String)> {
        let (first, rest) = path.split_first().filter(|_| depth < 50)?;
        let (module, child) = (self.0.get(from)?, [from, std::slice::from_ref(first)].concat());
        let within = |module| self.home(module, rest, false, depth + 1);
        match (first.as_str(), module.imports.get(first)) {
            ("crate", _) => within(&[]),
            ("super", _) => within(from.split_last()?.1),
            ("self", _) => within(from),
            _ if self.0.contains_key(&child) && !rest.is_empty() => within(&child),
            (_, Some(import)) => self.home(from, &[import, rest].concat(), true, depth + 1),
            _ if is_start || self.0.contains_key(&child) => None,
            _ => Some((&module.file, first.clone())),
        }
    }
}

impl Module {
    fn import(&mut self, tree: &UseTree, mut path: Segments, is_private: bool) {
        let (own, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(&step.tree, path, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(tree, path.clone(), is_private));
            }
            UseTree::Glob(_) => ("*".to_owned(), None),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(name) => (name.ident.to_string(), Some(name.rename.to_string())),
        };
        path.extend(Some(own).filter(|own| own != "self"));
        if is_private {
            self.mentions.insert(path.clone());
        }
        self.imports.extend(name.or(path.last().cloned()).map(|name| (name, path)));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&item.tree, Vec::new(), matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

fn parse(file: &Path) -> anyhow::Result<Vec<Item>> {
    let parse = || anyhow::Ok(syn::parse_file(&fs::read_to_string(file)?)?.items);
    parse().with_context(|| format!("cannot read {}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(files: [&str; 3]) -> usize {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in ["lib.rs", "a.rs", "b.rs"].into_iter().zip(files) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        cycles(&folder.path().join("lib.rs")).unwrap().len()
    }

    #[test]
    fn a_cycle_is_seen_through_re_exports_which_make_none_themselves() {
        let root = "mod a; mod b; pub use a::A; pub use b::B;";
        assert_eq!(count([root, "use crate::B; pub struct A(B);", "pub struct B;"]), 0);
        assert_eq!(count([root, "use crate::B; pub struct A(B);", "pub struct B(Box<super::A>);"]), 1);
        assert_eq!(count([root, "use crate::B;", "#[cfg(test)] mod tests { use crate::A; }"]), 0);
        assert_eq!(count(["mod a; mod b; fn f() { a::g() }", "pub fn g() { crate::f() }", ""]), 1);
    }
}
