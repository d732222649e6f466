//! What moving a ref would bring and lose.

use sandbox_policies::InForce;
use sandbox_policies::call::{Call, History, RefMove, Refusal};

use crate::api::unavailable;
use crate::{Api, Session};

pub(crate) async fn resolve(
    _: &Session,
    _: &InForce,
    _: &Call,
    _: &RefMove,
    _: Api<'_>,
) -> Result<History, Refusal> {
    Err(unavailable("history cannot be read"))
}
