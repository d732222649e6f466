//! What the fuzz targets share.

use std::sync::LazyLock;

use sandbox_github::{Hosts, Session};
use sandbox_policies::call::{Body, Call, Request};
use sandbox_policies::{Additions, InForce, Policy};

/// Reads a request as the proxy does, for a maintainer of `acme/app`. A refusal gives `None`.
pub fn read(method: &str, host: &str, target: &str, body: Body) -> Option<Call> {
    let (method, path_and_query) = (method.parse().ok()?, target.parse().ok()?);
    read_request(Request { method, host: host.into(), path_and_query, headers: Default::default(), body })
}

/// Asserts that the request which would be sent reads as the same call that was judged.
pub fn assert_canonical(call: &Call) {
    let again = read_request(call.request.clone()).expect("the canonical request is refused");
    assert_eq!(again.request.path_and_query.path(), call.request.path_and_query.path());
    assert_eq!(format!("{:?}", again.actions), format!("{:?}", call.actions));
}

fn read_request(request: Request) -> Option<Call> {
    static SESSION: LazyLock<Session> = LazyLock::new(|| Session::new(Hosts::new(None)));
    static POLICY: LazyLock<InForce> = LazyLock::new(|| {
        let text = "[agents.a]\nrepos = ['acme/app']\npresets = ['maintainer']\ngraphql = 'scoped'";
        let policy = Policy::parse("policy", text.into(), &Additions::default()).expect("it is valid");
        InForce::only(policy.agents["a"].clone())
    });
    SESSION.read(&POLICY, request).ok()
}
