//! WireMock's recordings: `mappings/*.json`, with their bodies in `__files` beside that folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sandbox_tests::Script;
use serde_json::Value;

/// One call, and what GitHub answered.
pub struct Recording {
    pub file: PathBuf,
    pub method: String,
    pub host: &'static str,
    /// The path and the query.
    pub target: String,
    pub accept: Option<String>,
    pub body: Option<String>,
    pub status: u16,
    pub reply_headers: Vec<(String, String)>,
    pub reply: Vec<u8>,
}

/// Each folder of mappings at or below `folder`.
pub fn folders(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if folder.ends_with("mappings") {
        return Ok(vec![folder.to_owned()]);
    }
    let below = entries(folder)?.into_iter().filter(|path| path.is_dir() && !path.is_symlink());
    Ok(below.map(|path| folders(&path)).collect::<anyhow::Result<Vec<_>>>()?.concat())
}

/// The recordings in one folder of mappings, and how many of its files are not one whole call to GitHub.
pub fn read(folder: &Path) -> anyhow::Result<(Vec<Recording>, usize)> {
    let files = entries(folder)?;
    let count = files.len();
    let recordings: Vec<_> = files.into_iter().filter_map(Recording::read).collect();
    let unusable = count - recordings.len();
    Ok((recordings, unusable))
}

impl Recording {
    fn read(file: PathBuf) -> Option<Self> {
        let mapping: Value = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
        let (request, response, test) = (&mapping["request"], &mapping["response"], file.parent()?.parent()?);
        let text = |value: &Value| value.as_str().map(String::from);
        let pattern = &request["bodyPatterns"][0];
        let header = |(name, value): (&String, &Value)| {
            let name = name.to_ascii_lowercase();
            KEPT_HEADERS.contains(&name.as_str()).then_some((name, text(value)?))
        };
        Some(Self {
            method: text(&request["method"])?,
            host: host(test.file_name()?.to_str()?)?,
            target: text(&request["url"])?,
            accept: text(&request["headers"]["Accept"]["equalTo"]),
            body: text(&pattern["equalToJson"]).or(text(&pattern["equalTo"])),
            status: response["status"].as_u64()?.try_into().ok()?,
            reply_headers: response["headers"].as_object().into_iter().flatten().filter_map(header).collect(),
            reply: match response["bodyFileName"].as_str() {
                Some(name) => fs::read(test.join("__files").join(name)).ok()?,
                None => text(&response["body"]).unwrap_or_default().into(),
            },
            file,
        })
    }

    /// Makes the stand-in answer requests for `path` as GitHub answered this one.
    pub fn script(&self, path: &str) -> Script {
        let script = Script::on(&format!("{} {path}", self.method)).host(self.host);
        Script { headers: self.reply_headers.clone(), ..script.status(self.status).body(self.reply.clone()) }
    }

    /// The path with its repository spelt as the sandbox spells it in a look-up.
    pub fn path_in_lower_case(&self) -> String {
        let part = |(at, part): (usize, &str)| if at <= 3 { part.to_lowercase() } else { part.to_owned() };
        self.path().split('/').enumerate().map(part).collect::<Vec<_>>().join("/")
    }

    /// Where else GitHub has this reply, if it is the description of a repository.
    pub fn path_by_id(&self) -> Option<String> {
        let ["", "repos", _, _] = self.path().split('/').collect::<Vec<_>>()[..] else { return None };
        Some(format!("/repositories/{}", serde_json::from_slice::<Value>(&self.reply).ok()?["id"]))
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }
}

/// A recording does not name its host. Calls to another than the API are kept in `TEST_HOST`.
fn host(test: &str) -> Option<&'static str> {
    match test.rsplit('_').next()? {
        "uploads" => Some("uploads.github.com"),
        "raw" => Some("raw.githubusercontent.com"),
        // These are signed URLs, which are good only after the call that earned them.
        "codeload" | "actions-user-content" | "blob-core-windows-net" => None,
        _ => Some("api.github.com"),
    }
}

fn entries(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

const KEPT_HEADERS: [&str; 4] = ["content-type", "etag", "link", "location"];
