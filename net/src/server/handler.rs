//! What the server hands requests to.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use sandbox_policies::call::Refusal;

use super::client::Client;
use crate::body::Body;

/// What answers the requests of one connection.
pub trait Handler: Send + Sync + 'static {
    /// Runs to its end even if the client leaves.
    fn answer(
        self: Arc<Self>,
        request: Request<Body>,
        client: Client,
    ) -> impl Future<Output = Response<Body>> + Send + 'static;

    /// Records and words the refusal of a request that cannot be handed to `answer`.
    fn turn_away(&self, refusal: Refusal) -> Response<Bytes>;
}
