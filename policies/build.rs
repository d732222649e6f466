//! Turns the tables in `data/` into constants, so that the catalogue costs nothing at start-up.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let text = fs::read_to_string("data/rest.tsv")? + &fs::read_to_string("data/own.tsv")?;
    let mut operations: BTreeMap<&str, (&str, Vec<&str>)> = BTreeMap::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let mut cells = line.split('\t');
        let (name, method) = cells.next().zip(cells.next()).ok_or_else(|| io::Error::other(line))?;
        operations.entry(name).or_insert((method, Vec::new())).1.extend(cells);
    }
    let row = |(name, (method, paths)): (_, (&str, _))| {
        let is_write = !matches!(method, "GET" | "READ");
        format!("Entry {{ name: {name:?}, method: {method:?}, is_write: {is_write}, paths: &{paths:?} }},\n")
    };
    let rows: String = operations.into_iter().map(row).collect();
    let folder = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    fs::write(Path::new(&folder).join("catalogue.rs"), format!("&[{rows}]"))
}
