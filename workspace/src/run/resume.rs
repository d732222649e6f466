//! Takes a run up again from what it wrote down: after a crash, or once its folders have been moved.

use std::collections::HashSet;
use std::path::Path;

use super::journal::Journal;
use super::released::Released;
use super::state::{BEFORE, Run};
use crate::files::folder::identity;
use crate::files::patterns::Patterns;
use crate::files::stored::{self, RawPath};
use crate::files::version::within;
use crate::git::repository::{Checkout, Repository};
use crate::git::view::View;
use crate::history::store::History;
use crate::walk::{Root, Walk};

/// `None` if the run had ended, and was cut short only while it cleared up.
pub fn resume(
    mut journal: Journal,
    released: Option<&Released>,
    history: &History,
) -> anyhow::Result<Option<Run>> {
    let before = stored::load(&history.run_folder(&journal.run).join(BEFORE))?;
    if before.is_none() && released.is_none() {
        return Ok(None);
    }
    let lost = follow_moves(&mut journal, &history.top);
    let mut run = Run::new(journal, history, before)?;
    for common in lost {
        let (common, id) = (common.display(), &run.journal.run);
        run.context.notices.lose(format!(
            "{common} was removed or moved out of the workspace during the run. If it still exists, what the agent \
             did last is in its folder sandbox/{id}/view"
        ));
    }
    for (position, (common, checkouts)) in run.journal.views.clone().into_iter().enumerate() {
        let checkouts =
            checkouts.into_iter().map(|it| Checkout { tree: run.place(&it.tree).into(), ..it }).collect();
        let mut view =
            View::new(&run.context, Repository::open(&run.place(&common), &run.context.home)?, checkouts);
        if !view.resume()? {
            released.iter().try_for_each(|released| released.begin(position, &mut view))?;
            if !view.resume()? {
                continue;
            }
        }
        run.add(view);
    }
    Ok(Some(run))
}

/// The positions of the views whose repository is no longer where it was.
pub fn moved(journal: &Journal, top: &Path) -> Vec<usize> {
    let is_there = |common: &Path, id: &String| identity(&within(top, common)).is_ok_and(|now| now == *id);
    let views = journal.views.iter().zip(&journal.identities).enumerate();
    views.filter(|(_, ((common, _), id))| !is_there(common, id)).map(|(position, _)| position).collect()
}

/// Gives each moved repository its new place. Returns those that cannot be found, which it forgets.
fn follow_moves(journal: &mut Journal, top: &Path) -> Vec<RawPath> {
    let (moved, nothing, mut lost) = (moved(journal, top), HashSet::new(), Vec::new());
    let roots = journal
        .roots
        .iter()
        .filter(|_| !moved.is_empty())
        .map(|root| Root { path: within(top, root), ignore: None });
    let walk = Walk {
        skipped: &nothing,
        ignored: &nothing,
        hide: &Patterns::default(),
        enter: &|_| Ok(None),
        since: None,
    };
    let found = walk.run(roots.collect()).git_folders;
    for position in moved.into_iter().rev() {
        let Some(new) =
            found.iter().find(|it| identity(it).is_ok_and(|id| id == journal.identities[position]))
        else {
            journal.identities.remove(position);
            lost.push(journal.views.remove(position).0);
            continue;
        };
        let (common, checkouts) = &mut journal.views[position];
        let old = std::mem::replace(common, RawPath::from_top(top, new));
        for checkout in checkouts.iter_mut().filter(|it| old.parent() == Some(&*it.tree)) {
            checkout.tree = common.parent().unwrap_or(common).into();
        }
    }
    lost
}
