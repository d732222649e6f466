//! One canonical form of a path, which is both judged and forwarded.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{Repository, Route, Shape, is_sensitive_word};

/// A path whose segments each mean one thing. It prints in canonical encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(Vec<String>);

impl Path {
    /// Decodes a path. One slash at its end is dropped.
    pub fn parse(raw: &str) -> Result<Self, Refusal> {
        let trimmed = raw.strip_suffix('/').unwrap_or(raw);
        if trimmed.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let rest = trimmed.strip_prefix('/').ok_or_else(|| ambiguous("does not start with a slash"))?;
        let segments: Vec<String> = rest.split('/').map(decode).collect::<Result<_, _>>()?;
        if segments.iter().map(|segment| segment.split('/').count()).sum::<usize>() > MOST_SEGMENTS {
            return Err(Refusal::malformed(format!("The path has more than {MOST_SEGMENTS} segments.")));
        }
        Ok(Self(segments))
    }

    /// The decoded segments. One may hold a slash that was encoded.
    pub fn segments(&self) -> &[String] {
        &self.0
    }

    /// Finds the REST operation, and spells out the slashes of a parameter that spans segments.
    /// A route's indexes refer to the segments that come with it, in which ids have given way to names.
    pub(crate) fn route(&mut self, method: &str) -> Result<Option<(Route, Vec<&str>)>, Refusal> {
        if self.0.iter().any(|segment| segment.contains('/')) {
            self.spell_out_slashes(method)?;
        }
        self.join_label(method);
        // PyGithub writes to the address from which it read a ref. Path rules know only the plural.
        if let ("PATCH" | "DELETE", ["repos", _, _, "git", "ref", rest @ ..]) = (method, &self.named()[..]) {
            let at = self.0.len() - rest.len() - 1;
            self.0[at] = "refs".into();
        }
        let named = self.named();
        let Some(route) = Route::find(method, &named) else {
            // GitHub may read such a path as one that we know, and then our rules would not have seen it.
            let plain =
                |segment: &&str| segment.split(['.', ';']).next().unwrap_or_default().trim().to_lowercase();
            let loose: Vec<String> = named.iter().map(plain).collect();
            let is_lookalike =
                Route::find(method, &loose).is_some() || loose.iter().skip(3).any(|it| is_sensitive_word(it));
            return if is_lookalike { Err(ambiguous("only resembles one of GitHub's")) } else { Ok(None) };
        };
        for parameter in route.parameters().filter(|parameter| parameter.shape == Shape::Number) {
            let text = named[parameter.segments.start];
            if !text.parse::<u64>().is_ok_and(|number| number.to_string() == text) {
                return Err(ambiguous(format_args!("needs a plain number as {}", parameter.name)));
            }
        }
        Ok(Some((route, named)))
    }

    fn spell_out_slashes(&mut self, method: &str) -> Result<(), Refusal> {
        let misplaced = || ambiguous("has an encoded slash where GitHub takes none");
        let route = Route::find(method, &self.named()).ok_or_else(misplaced)?;
        let shift = self.named().len() - self.0.len();
        let mut segments = Vec::new();
        for (index, segment) in self.0.iter().enumerate() {
            match route.parameters().find(|parameter| parameter.segments.contains(&(index + shift))) {
                Some(parameter) if parameter.shape == Shape::Path => {
                    segments.extend(segment.split('/').map(str::to_owned))
                }
                Some(parameter) if index > 2 - shift && MAY_HOLD_SLASH.contains(&parameter.name) => {
                    segments.push(segment.clone())
                }
                _ if segment.contains('/') => return Err(misplaced()),
                _ => segments.push(segment.clone()),
            }
        }
        self.0 = segments;
        match Route::find(method, &self.named()) {
            Some(again) if again.operation == route.operation => Ok(()),
            _ => Err(ambiguous("names another operation once its slashes are decoded")),
        }
    }

    /// A label's name is one value to path rules, however many slashes it has.
    fn join_label(&mut self, method: &str) {
        if !self.0.iter().any(|segment| segment == "labels") {
            return;
        }
        let last = Route::find(method, &self.named()).and_then(|route| route.parameters().last());
        if let Some(name) = last.filter(|last| last.name == "name" && last.shape == Shape::Path) {
            let joined = self.0.split_off(self.0.len() - name.segments.len()).join("/");
            self.0.push(joined);
        }
    }

    /// The segments as the catalogue has them: links use ids in place of names.
    fn named(&self) -> Vec<&str> {
        let is_id = |segment: &str| segment.bytes().all(|byte| byte.is_ascii_digit());
        let (start, rest): (&[&str], _) = match &self.0[..] {
            [first, _, rest @ ..] if first == "repositories" => (&["repos", "", ""], rest),
            [first, _, team, _, rest @ ..] if first == "organizations" && team == "team" => {
                (&["orgs", "", "teams", ""], rest)
            }
            [first, _, rest @ ..] if first == "organizations" && Route::find("GET", &self.0).is_none() => {
                (&["orgs", ""], rest)
            }
            [first, id, rest @ ..] if first == "user" && is_id(id) && !rest.is_empty() => {
                (&["users", ""], rest)
            }
            all => (&[], all),
        };
        start.iter().copied().chain(rest.iter().map(String::as_str)).collect()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return formatter.write_str("/");
        }
        self.0.iter().try_for_each(|segment| write!(formatter, "/{}", utf8_percent_encode(segment, ENCODED)))
    }
}

/// The repository at the start of a web path, and the segments after it. A wiki is part of its repository.
pub(crate) fn split_web_path(path: &str) -> Result<(Repository, Vec<String>), Refusal> {
    if let [owner, name, rest @ ..] = Path::parse(path)?.segments()
        && let Some(repository) = Repository::new(owner, &without_wiki(name).unwrap_or_else(|| without_git(name)))
        // On the host of raw files, `/wiki/OWNER/NAME` is a wiki's.
        && !owner.eq_ignore_ascii_case("wiki")
    {
        return Ok((repository, rest.to_vec()));
    }
    Err(Refusal::new(
        Reason::NoRule,
        "The path names no repository. GitHub's pages are not served: use the API.",
    ))
}

/// Whether a web path is a wiki's.
pub(crate) fn is_wiki(path: &str) -> bool {
    Path::parse(path)
        .is_ok_and(|path| path.segments().get(1).is_some_and(|name| without_wiki(name).is_some()))
}

fn without_wiki(name: &str) -> Option<String> {
    without_git(name).to_ascii_lowercase().strip_suffix(".wiki").map(str::to_owned)
}

fn without_git(name: &str) -> String {
    name.strip_suffix(".git").unwrap_or(name).to_owned()
}

/// Text as one segment of a path, or one value of a query.
pub fn encode(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, ENCODED).into()
}

/// Whether any server might take `path` for the GraphQL endpoint, however many times it decodes it.
pub(crate) fn resembles_graphql(path: &str) -> bool {
    if !path.contains(['%', '.', '\\']) && !path.bytes().any(|byte| byte.eq_ignore_ascii_case(&b'q')) {
        return false;
    }
    let mut text = path.to_owned();
    for _ in 0..3 {
        text = percent_decode_str(&text).decode_utf8_lossy().to_ascii_lowercase();
    }
    let mut kept = Vec::new();
    for segment in text.split(['/', '\\']) {
        match segment {
            ".." => drop(kept.pop()),
            _ => kept
                .extend(segment.split(|c: char| !c.is_alphanumeric()).next().filter(|word| !word.is_empty())),
        }
    }
    kept.into_iter().find(|word| !matches!(*word, "api" | "v3" | "v4")) == Some("graphql")
}

fn decode(raw: &str) -> Result<String, Refusal> {
    let text = percent_decode_str(raw).decode_utf8().map_err(|_| ambiguous("is not UTF-8"))?;
    if text.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(ambiguous("has an empty segment, `.` or `..`"));
    }
    if text.contains(|c: char| c.is_control() || c == '\\') {
        return Err(ambiguous("has a control character or a backslash"));
    }
    if matches!(Cow::from(percent_decode_str(&text)), Cow::Owned(_)) {
        return Err(ambiguous("is percent-encoded twice"));
    }
    Ok(text.into_owned())
}

fn ambiguous(why: impl fmt::Display) -> Refusal {
    Refusal::malformed(format!(
        "The path {why}, so it could be read in more than one way. Send it in its plain form."
    ))
}

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':')
    .remove(b'@')
    .remove(b',');
const MAY_HOLD_SLASH: [&str; 6] =
    ["name", "environment_name", "package_name", "workflow_id", "basehead", "concurrency_group_name"];
const MOST_SEGMENTS: usize = 128;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(method: &str, raw: &str) -> Option<(String, Option<&'static str>)> {
        let mut path = Path::parse(raw).ok()?;
        let operation = path.route(method).ok()?.map(|(route, _)| route.operation.name());
        Some((path.to_string(), operation))
    }

    #[test]
    fn clients_spellings_come_to_one_path() {
        for (method, raw, canonical, operation) in [
            (
                "DELETE",
                "/repos/a/b/git/refs/heads%2Fagent%2Fx",
                "/repos/a/b/git/refs/heads/agent/x",
                "git/delete-ref",
            ),
            (
                "GET",
                "/repositories/7/contents/a%2fb%20c",
                "/repositories/7/contents/a/b%20c",
                "repos/get-content",
            ),
            ("GET", "/repos/a/b/contents/", "/repos/a/b/contents", "repos/get-content"),
            ("GET", "/repos/a/b/labels/area%2fui", "/repos/a/b/labels/area%2Fui", "issues/get-label"),
            (
                "DELETE",
                "/repos/a/b/issues/1/labels/kind/bug",
                "/repos/a/b/issues/1/labels/kind%2Fbug",
                "issues/remove-label",
            ),
            ("GET", "/repos/a/b/%68ooks", "/repos/a/b/hooks", "repos/list-webhooks"),
            ("PATCH", "/organizations/7/team/8", "/organizations/7/team/8", "teams/update-in-org"),
            (
                "DELETE",
                "/repositories/7/git/ref/heads/x",
                "/repositories/7/git/refs/heads/x",
                "git/delete-ref",
            ),
            ("GET", "/organizations/7/hooks", "/organizations/7/hooks", "orgs/list-webhooks"),
        ] {
            assert_eq!(read(method, raw), Some((canonical.into(), Some(operation))));
        }
    }

    #[test]
    fn what_could_be_read_two_ways_is_refused() {
        for rest in [
            "issues/../hooks",
            "/issues",
            "%2e%2e",
            "contents/a%2F..%2Fb",
            "%2568ooks",
            "a%5Cb",
            "a%00",
            "Hooks",
            "hooks.json",
            "issues/01",
            "issues/1%2Fcomments",
            "branches/x%2Fprotection",
        ] {
            assert_eq!(read("GET", &format!("/repos/a/b/{rest}")), None, "{rest}");
        }
        assert_eq!(read("GET", "/repos/a%2Fb/c/issues"), None);
    }

    #[test]
    fn graphql_is_known_however_it_is_spelt() {
        for path in [
            "/GraphQL",
            "//graphql/",
            "/%67raph%71l",
            "/%2567raphql",
            "/x/../graphql",
            "/graphql;x",
            "/api/v3/graphql",
            "/graphql.json",
        ] {
            assert!(resembles_graphql(path), "{path}");
        }
        assert!(!resembles_graphql("/repos/graphql/graphql"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_judged_is_what_is_forwarded(rest in "(/|contents/|branches/|labels/|protection|hooks|\\.|%2[Ff]|%2e|%25|%5c|%3[fb]|%23|%C3%A9|[a1;+ ]){1,8}") {
            if let Some((forwarded, operation)) = read("GET", &format!("/repos/a/b/{rest}")) {
                prop_assert_eq!(read("GET", &forwarded), Some((forwarded.clone(), operation)));
                let url = url::Url::parse(&format!("https://api.github.com{forwarded}")).unwrap();
                prop_assert_eq!(url.path(), &forwarded, "another parser changes it");
                prop_assert!(forwarded.starts_with("/repos/a/b"));
            }
        }
    }
}
