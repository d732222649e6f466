//! Screenshots and files in issues. Their addresses name no repository, so one may be fetched only once an
//! admitted reply has shown it, and then under the rule of that reply.

use std::sync::LazyLock;

use http::HeaderMap;
use memchr::memmem::{self, Finder};
use sandbox_policies::judge::Permit;

use crate::base::context::Context;
use crate::base::hosts::Service;
use crate::base::signed::Transfer;

/// Admits the attachments that `body` names, which is JSON and has been filtered.
pub(crate) fn notice(context: &Context, permit: &Permit, body: &[u8]) {
    static MARK: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("user-"));
    for at in
        MARK.find_iter(body).filter(|&at| MARKS.iter().any(|mark| body[at..].starts_with(mark))).take(MOST)
    {
        let before = &body[at.saturating_sub(LONGEST_START)..at];
        let Some(start) = memmem::rfind(before, b"https://").map(|start| at - before.len() + start) else {
            continue;
        };
        let rest = &body[start..body.len().min(start + LONGEST_ADDRESS)];
        let end = rest.iter().position(|byte| !byte.is_ascii_graphic() || b"\"\\'()<>]".contains(byte));
        let url = String::from_utf8_lossy(&rest[..end.unwrap_or(rest.len())]);
        let url = url.trim_end_matches(['.', ',']);
        if let Some(transfer) = transfer(context, url) {
            context.signed.admit(permit, url, None, transfer, HeaderMap::new());
        }
    }
}

fn transfer(context: &Context, url: &str) -> Option<Transfer> {
    let is_plain = |text: &str| !text.contains(['?', '#', '%']) && !text.contains("/.");
    match context.hosts.locate_url(url) {
        // Only an id that cannot be guessed gets the token. A file's number could be that of any repository.
        Some((Service::Web, path)) => match path.strip_prefix("/user-attachments/")?.split_once('/')? {
            ("assets", id)
                if id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') =>
            {
                Some(Transfer::Attachment)
            }
            ("files", rest) => is_plain(rest).then_some(Transfer::Download),
            _ => None,
        },
        _ => IMAGE_HOSTS.iter().any(|host| url.starts_with(host)).then_some(Transfer::Download),
    }
}

const MARKS: [&[u8]; 2] = [b"user-attachments/", b"user-images."];
const IMAGE_HOSTS: [&str; 2] =
    ["https://user-images.githubusercontent.com/", "https://private-user-images.githubusercontent.com/"];
const LONGEST_START: usize = 300;
const LONGEST_ADDRESS: usize = 4096;
const MOST: usize = 1000;
