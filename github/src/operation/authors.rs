//! Looks up whether the authors of a reply are strangers: people who cannot write to a public repository.

use futures_util::{StreamExt, stream};
use sandbox_policies::InForce;

use super::facts;
use crate::base::api::Api;
use crate::base::context::Context;
use crate::base::path::encode;
use crate::base::reading::{Association, Author, Reading, only_trusted};

/// Says whether text was withheld that need not be. Where none is, the first stranger in each repository
/// goes into `reading`.
pub(crate) async fn settle(context: &Context, policy: &InForce, reading: &mut Reading, api: Api<'_>) -> bool {
    let doubted = Vec::from_iter(std::mem::take(&mut reading.doubted));
    let mut has_trusted = false;
    for authors in doubted.chunk_by(|one, other| one.repository == other.repository) {
        let repository = &authors[0].repository;
        let is_private = match context.is_private.recall(repository) {
            Some(known) => known,
            None => facts::visibility(context, repository, api).await.is_some_and(|found| found.is_private),
        };
        if is_private {
            has_trusted = true;
        } else if only_trusted(policy) {
            let lookups: Vec<_> = authors.iter().map(|author| can_write(context, author, api)).collect();
            let mut answers = stream::iter(lookups).buffer_unordered(AT_ONCE);
            // A token that cannot ask about one cannot ask about the others.
            let mut has_failed = false;
            while !has_failed && let Some(answer) = answers.next().await {
                (has_trusted, has_failed) = (has_trusted || answer == Some(true), answer.is_none());
            }
        } else {
            for author in authors {
                if !can_write(context, author, api)
                    .await
                    .unwrap_or(author.association == Association::Invited)
                {
                    context.has_stranger.learn(repository.clone(), &());
                    reading.strangers.push(author.label());
                    break;
                }
            }
        }
    }
    has_trusted && reading.withheld > 0
}

/// `None` if GitHub does not say. Everyone can read a public repository, so that counts for nothing.
async fn can_write(
    context: &Context,
    Author { repository, login, .. }: &Author,
    api: Api<'_>,
) -> Option<bool> {
    let Some(login) = login else { return Some(false) };
    let key = (repository.clone(), login.clone());
    if let Some(known) = context.can_write.recall(&key) {
        return Some(known);
    }
    let found =
        api.find(&format!("/repos/{repository}/collaborators/{}/permission", encode(login))).await.ok()?;
    let can_write =
        found.is_some_and(|found| found["permission"] == "write" || found["permission"] == "admin");
    context.can_write.learn(key, &can_write);
    Some(can_write)
}

const AT_ONCE: usize = 8;
