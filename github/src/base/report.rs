//! The status report that ends a push: ours in GitHub's place, and GitHub's own for the receipt.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response};

use super::packet::{self, FLUSH};

/// How to answer a push in GitHub's place.
#[derive(Clone, Debug)]
pub struct Report {
    names: Arc<[String]>,
    is_wanted: bool,
    in_side_band: bool,
}

impl Report {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a str>, is_wanted: bool, in_side_band: bool) -> Self {
        let names = names.filter(|name| name.len() <= LONGEST_PART).map(String::from).collect();
        Self { names, is_wanted, in_side_band }
    }

    /// Whether the client will read a report. If not, only an HTTP error tells it of a refusal.
    pub(crate) fn is_read(&self) -> bool {
        self.is_wanted && !self.names.is_empty()
    }

    /// git prints `! [remote rejected]` and the message for each ref.
    pub(crate) fn reject(&self, message: &str) -> Response<Bytes> {
        let line = message.replace(char::is_control, " ");
        let line = &line[..line.floor_char_boundary(LONGEST_PART)];
        self.respond(|name| format!("ng {name} {line}\n"))
    }

    pub(crate) fn accept(&self) -> Response<Bytes> {
        self.respond(|name| format!("ok {name}\n"))
    }

    /// The lines of GitHub's own report.
    pub(crate) fn lines(&self, body: &[u8]) -> Vec<String> {
        let mut report = body.to_vec();
        if self.in_side_band {
            let data = packet::until_flush(body).filter(|packet| packet.first() == Some(&DATA_BAND));
            report = data.flat_map(|packet| packet.into_iter().skip(1)).collect();
        }
        packet::until_flush(&report)
            .map(|line| String::from_utf8_lossy(line.trim_ascii_end()).into())
            .collect()
    }

    fn respond(&self, status: impl Fn(&str) -> String) -> Response<Bytes> {
        let lines = ["unpack ok\n".into()].into_iter().chain(self.names.iter().map(|name| status(name)));
        let mut body: Vec<u8> = lines.flat_map(|line| packet::frame(line.as_bytes())).collect();
        body.extend(FLUSH);
        if self.in_side_band {
            body = body
                .chunks(LONGEST_PART)
                .flat_map(|part| packet::frame(&[&[DATA_BAND], part].concat()))
                .collect();
            body.extend(FLUSH);
        }
        let mut response = Response::new(body.into());
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/x-git-receive-pack-result"));
        response
    }
}

const DATA_BAND: u8 = 1;
/// Two of these fit in one packet.
const LONGEST_PART: usize = 30_000;
