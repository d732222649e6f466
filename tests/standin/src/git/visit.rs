//! A request together with the repository that it is about.

use std::path::PathBuf;

use super::bare::Bare;
use crate::github::GitHub;
use crate::message::{Request, Response, with_header};

/// One request to one repository.
pub struct Visit<'a> {
    pub github: &'a GitHub,
    pub request: &'a Request,
    pub id: u64,
    pub full_name: String,
}

impl Visit<'_> {
    pub fn bare(&self) -> Bare {
        open(self.github, self.id)
    }

    pub fn api_url(&self, rest: &str) -> String {
        format!("{}/repos/{}/{rest}", self.request.api_url(), self.full_name)
    }

    pub fn web_url(&self, rest: &str) -> String {
        format!("{}/{}/{rest}", self.request.web_url(), self.full_name)
    }

    /// Whether `Accept` asks for this media type of GitHub's: `raw`, `diff`.
    pub fn wants(&self, media: &str) -> bool {
        self.request.header("accept").is_some_and(|accept| accept.contains(&format!(".{media}")))
    }
}

/// The bare repository with this id. It does not lock the model.
///
/// On first use it gets one commit on `main`, with `README.md`, `src/app.py` and a workflow.
pub fn directory(github: &GitHub, repository_id: u64) -> PathBuf {
    let path = github.directory.join(format!("{repository_id}.git"));
    let _one_at_a_time = github.git.seeding.lock();
    if !path.exists() {
        Bare::seed(&path, if repository_id == 2001 { "CONFIDENTIAL plans\n" } else { "# App\n" });
    }
    path
}

/// The same repository, to run git in.
pub fn open(github: &GitHub, repository_id: u64) -> Bare {
    Bare(directory(github, repository_id))
}

pub fn found(location: &str) -> Response {
    with_header(crate::message::respond(302, "text/html", ""), "location", location)
}
