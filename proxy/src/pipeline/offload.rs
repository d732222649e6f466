//! Keeps long computations off the async threads, where they would hold up every other call.

use sandbox_policies::call::Refusal;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

/// Runs `work` on the blocking pool, unless it has so few bytes to go through that the hand-over would cost more.
pub(super) async fn offload<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if bytes <= 64 << 10 {
        return Ok(work());
    }
    let failed =
        |_| Refusal::malformed("The sandbox failed while it read this. Please report that as a bug.");
    spawn_blocking(work).await.map_err(failed)
}

/// The same for work that computes between look-ups, as a walk through a push's commits and trees does.
pub(super) async fn offload_async<T: Send + 'static>(
    closing: &CancellationToken,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Refusal> {
    let (runtime, work) = (Handle::current(), closing.clone().run_until_cancelled_owned(Box::pin(work)));
    let done = offload(u64::MAX, move || runtime.block_on(work)).await?;
    done.ok_or_else(|| Refusal::malformed("The run ended while this call was checked."))
}
