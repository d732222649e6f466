//! Keeps our placeholders out of the user's `git status` and `git add`.

use std::io;
use std::path::Path;

use crate::files::folder::Folder;
use crate::files::patterns::literal;
use crate::git::repository::locate;
use crate::git::side::OUR_PATTERN;

/// Adds a pattern for `placeholder` to its repository's own list, or takes that out again.
pub fn set(placeholder: &Path, is_there: bool, is_users: impl Fn(&Path) -> bool) -> io::Result<()> {
    let found = placeholder.ancestors().skip(1).find_map(locate);
    let Some((common, checkout)) = found.filter(|(_, checkout)| is_users(&checkout.tree)) else {
        return Ok(());
    };
    let (folder, name) = (Folder::trusted(common), Path::new("info/exclude"));
    let ours =
        [OUR_PATTERN, &literal(placeholder.strip_prefix(&*checkout.tree).unwrap_or(placeholder))].concat();
    let mut list = folder.read(name)?.unwrap_or_default();
    match (list.windows(ours.len()).position(|it| it == ours), is_there) {
        (None, true) => list.splice(..0, ours),
        (Some(start), false) => list.splice(start..start + ours.len(), Vec::new()),
        _ => return Ok(()),
    };
    if list.is_empty() {
        folder.remove(name)
    } else {
        folder.replace(name, |draft| folder.write(draft, list))
    }
}
