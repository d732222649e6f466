//! Hosts with a credential attached: each request is passed on with the real key in place of its placeholder.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sandbox_policies::HostRule;
use sandbox_policies::call::{Reason, Refusal};
use secrecy::ExposeSecret;
use tokio::net::TcpStream;

use super::{AttachedKey, Destination, HTTPS, Network};
use crate::caller::sensitive;
use crate::receipt::Receipt;
use sandbox_net::Body;
use sandbox_net::headers::drop_hop_by_hop;
use sandbox_net::server::{Client, Handler};
use sandbox_net::upstream::{Lane, UpstreamError};

impl Network {
    pub(super) async fn relay(self: Arc<Self>, stream: TcpStream, to: Destination) {
        if let Some(stream) = self.end_tls(stream, &to).await {
            let relay = Arc::new(Relay { network: self.clone(), to: to.clone() });
            self.while_admitted(&to, self.caller.shared.server.serve_tls(stream, relay)).await;
        }
    }

    /// The keys that were for this host when the run began. No later edit can send one elsewhere.
    pub(super) fn keys_for<'a>(&'a self, to: &'a Destination) -> impl Iterator<Item = &'a AttachedKey> {
        self.keys.iter().filter(|key| key.credential.hosts.find(&to.name, to.port).is_some())
    }
}

struct Relay {
    network: Arc<Network>,
    to: Destination,
}

impl Handler for Relay {
    async fn answer(self: Arc<Self>, request: Request<Incoming>, client: Client) -> Response<Body> {
        let Self { network, to } = &*self;
        let (mut head, body) = request.into_parts();
        let rule = match self.admit(&mut head).await {
            Ok(rule) => rule,
            Err(refusal) => return network.refuse_request(to, Request::from_parts(head, body), refusal),
        };
        let receipt =
            Receipt::of_request(network.caller.session.scanner(), &head.method, &to.name, head.uri.path());
        let receipt = Receipt { port: Some(to.port).filter(|&port| port != HTTPS), ..receipt };
        let reply = self.pass_on(head, body, &rule, &receipt, client).await;
        reply.unwrap_or_else(|refusal| network.caller.refuse(&receipt, refusal).map(Body::from))
    }

    fn turn_away(&self, refusal: Refusal) -> Response<Bytes> {
        self.network.caller.refuse(&self.network.receipt(&self.to), refusal)
    }
}

impl Relay {
    async fn admit(&self, head: &mut Parts) -> Result<HostRule, Refusal> {
        let Self { network, to } = self;
        to.require_host(head)?;
        let rule = network.admit_host(to).await?;
        let policy = network.caller.policy().await?;
        let is_still_attached = |key: &&AttachedKey| {
            let covers = |it: &Arc<sandbox_policies::Credential>| {
                it.name == key.credential.name && it.hosts.find(&to.name, to.port).is_some()
            };
            policy.agents().all(|agent| agent.credentials.iter().any(covers))
        };
        attach(&network.keys_for(to).filter(is_still_attached).collect::<Vec<_>>(), &mut head.headers)?;
        network.caller.require_room().map(|()| rule)
    }

    async fn pass_on(
        self: &Arc<Self>,
        mut head: Parts,
        body: Incoming,
        rule: &HostRule,
        receipt: &Receipt,
        client: Client,
    ) -> Result<Response<Body>, Refusal> {
        let (Self { network, to }, caller) = (&**self, &self.network.caller);
        let is_websocket = head
            .headers
            .get(UPGRADE)
            .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"));
        let upgrade = head.extensions.remove::<OnUpgrade>().filter(|_| is_websocket);
        drop_hop_by_hop(&mut head.headers);
        if upgrade.is_some() {
            head.headers.extend([
                (CONNECTION, HeaderValue::from_static("upgrade")),
                (UPGRADE, HeaderValue::from_static("websocket")),
            ]);
        }
        let port = receipt.port.map(|port| format!(":{port}")).unwrap_or_default();
        let target =
            head.uri.path_and_query().map(|target| target.as_str()).filter(|target| target.starts_with('/'));
        let uri = target.and_then(|target| format!("https://{}{port}{target}", to.name).parse().ok());
        (head.uri, head.version) =
            (uri.ok_or_else(|| Refusal::malformed("The request has no path."))?, Version::default());

        let upstream = if rule.is_exact { &caller.shared.upstream } else { &network.public_upstream };
        let lane = if upgrade.is_some() { Lane::Exclusive } else { Lane::Multiplexed };
        // A model may think for minutes, so only the client's own patience limits this.
        let sent = tokio::select! {
            sent = upstream.send(Request::from_parts(head, body.into()), lane) => sent,
            () = client.gone() => Err(UpstreamError::NoReply("the client left first".into())),
        };
        let mut reply = match sent {
            Ok(reply) => reply,
            Err(UpstreamError::Forbidden(why)) => return Err(Refusal::new(Reason::Host, format!("{why}."))),
            Err(error) => return Ok(caller.fail(receipt, &rule.text, &error.to_string())?.map(Body::from)),
        };
        caller.record(receipt, Some(&rule.text), Some(reply.status().as_u16()), None)?;
        *reply.version_mut() = Version::default();
        match upgrade.filter(|_| reply.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(inner) => {
                client.upgrade();
                caller.shared.server.spawn(self.clone().join(inner, hyper::upgrade::on(&mut reply)));
            }
            None => drop_hop_by_hop(reply.headers_mut()),
        }
        Ok(reply.map(Body::from))
    }

    async fn join(self: Arc<Self>, inner: OnUpgrade, outer: OnUpgrade) {
        // An upgraded connection outlives the task that was counted for it.
        let Ok(_place) = self.network.connections.try_acquire() else { return };
        if let Ok((inner, outer)) = tokio::try_join!(inner, outer) {
            let (mut inner, mut outer) = (TokioIo::new(inner), TokioIo::new(outer));
            self.network
                .while_admitted(&self.to, tokio::io::copy_bidirectional(&mut inner, &mut outer))
                .await;
        }
    }
}

/// Any other key in a credential's header could be an account to which the agent sends what it has read.
fn attach(keys: &[&AttachedKey], headers: &mut HeaderMap) -> Result<(), Refusal> {
    for (name, value) in headers.iter_mut() {
        let Some(first) = keys.iter().find(|key| key.credential.header == name) else { continue };
        let real = keys
            .iter()
            .filter(|key| key.credential.header == name)
            .find_map(|key| with_real_key(key, value.to_str().ok()?));
        *value = real.and_then(sensitive).ok_or_else(|| {
            let message = format!(
                "The header {name} holds a key that the sandbox did not issue. Send the value of {}.",
                first.credential.env
            );
            Refusal::new(Reason::ForeignCredential, message)
        })?;
    }
    Ok(())
}

/// The value with the real key, if it is the placeholder alone or under a scheme.
fn with_real_key(key: &AttachedKey, value: &str) -> Option<String> {
    let real = key.value.expose_secret();
    let (scheme, given) = value.split_at(value.find(' ').map_or(0, |space| space + 1));
    if given == key.placeholder
        && scheme.trim_end().bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
    {
        return Some(format!("{scheme}{real}"));
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(given).ok()?)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic "))?;
    let pair = match pair.split_once(':')? {
        (user, password) if password == key.placeholder => format!("{user}:{real}"),
        (user, "") if user == key.placeholder => format!("{real}:"),
        _ => return None,
    };
    Some(format!("{scheme}{}", BASE64_STANDARD.encode(pair)))
}
