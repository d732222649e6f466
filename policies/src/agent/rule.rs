//! One line of `allow` or `deny`, and where it was written.

use std::sync::Arc;

use crate::catalogue::{parameter, parts};
use crate::file::{Origin, nearest};
use crate::{Operation, Repository, Route, wildcards};

/// A rule, as written.
#[derive(Clone, Debug)]
pub struct Rule(Arc<Written>);

#[derive(Debug)]
struct Written {
    text: String,
    origin: Origin,
    is_preset: bool,
}

impl Rule {
    pub(crate) fn new(text: &str, origin: Origin, is_preset: bool) -> Self {
        Self(Arc::new(Written { text: text.to_owned(), origin, is_preset }))
    }

    /// Its text, or the name of its preset.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Where it stands.
    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// Whether it is a whole preset.
    pub fn is_preset(&self) -> bool {
        self.0.is_preset
    }
}

/// Which list a rule is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum List {
    Allow,
    Deny,
}

/// What a rule matches.
#[derive(Clone, Debug)]
pub(crate) enum Target {
    Operation(Operation),
    /// An operation in one repository.
    OperationIn(Operation, Repository),
    /// The operations whose names match a glob.
    Group(Vec<Operation>),
    Path {
        method: &'static str,
        segments: Vec<String>,
    },
}

impl Target {
    pub fn parse(text: &str, list: List) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, path] => Self::path(method, path, list),
            [path] if path.starts_with('/') || path.contains("://") => {
                Err(format!("a path needs a method: write `GET {path}`"))
            }
            [name] => Self::operations(&name.to_ascii_lowercase()),
            [name, "in", repository] if list == List::Allow => {
                let repository = Repository::from_typed(repository).ok_or("`in` takes one repository: `owner/name`")?;
                Ok(Self::OperationIn(operation(&name.to_ascii_lowercase())?, repository))
            }
            [_, "in", _] => Err("`in` is only for `allow`: deny the operation everywhere, or its path there".into()),
            _ => Err("a rule is a method and a path (`GET /repos/acme/app/issues`) or an operation (`issues/create`)".into()),
        }
    }

    fn operations(name: &str) -> Result<Self, String> {
        if !name.contains('*') {
            return operation(name).map(Self::Operation);
        }
        let group: Vec<_> = Operation::all().filter(|it| wildcards::matches(name, it.name())).collect();
        if group.is_empty() { Err("no operation matches this".into()) } else { Ok(Self::Group(group)) }
    }

    fn path(method: &str, path: &str, list: List) -> Result<Self, String> {
        let method = method.to_ascii_uppercase();
        let method = match METHODS.iter().find(|known| **known == method) {
            Some(known) => known,
            None if method == ANY_METHOD && list == List::Deny => ANY_METHOD,
            None => return Err(format!("the method must be one of {}", METHODS.join(", "))),
        };
        let path = path.strip_prefix("https://api.github.com").unwrap_or(path);
        if !path.starts_with('/') {
            return Err("the path must start with `/`, and names no host".into());
        }
        if path.contains(['?', '#']) {
            return Err("rules match the path alone: leave out the query".into());
        }
        // GitHub's documentation writes parameters in braces, and people copy it.
        if path.contains('{') {
            return Err("write `*` or a real value in place of a parameter in braces".into());
        }
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut segments: Vec<String> = parts(path).map(decode).collect();
        for index in 0..segments.len() {
            if ignores_case(&segments[0], index) {
                segments[index].make_ascii_lowercase();
            }
        }
        if segments.iter().any(|it| it.contains("**") && it != "**" || it == "." || it == "..") {
            return Err("`**` must be a whole segment, and `.` and `..` cannot be one".into());
        }
        if segments.iter().filter(|segment| *segment == "**").count() > 2 || segments.len() > 64 {
            return Err("a path may have at most 64 segments, two of them `**`".into());
        }
        if list == List::Allow && !matches!(method, "GET" | "HEAD") {
            check_write(method, &segments)?;
        }
        Ok(Self::Path { method, segments })
    }

    /// The catalogued operations that it can match.
    pub fn reach(&self) -> Vec<Operation> {
        match self {
            Self::Operation(operation) | Self::OperationIn(operation, _) => vec![*operation],
            Self::Group(group) => group.clone(),
            Self::Path { method, segments } => {
                let method = if *method == "HEAD" { "GET" } else { method };
                let fits = |template: &&str| overlaps(segments, &parts(template).collect::<Vec<_>>());
                let is_reached = |operation: &Operation| {
                    (method == ANY_METHOD || operation.method() == Some(method))
                        && operation.paths().iter().any(fits)
                };
                Operation::all().filter(is_reached).collect()
            }
        }
    }
}

/// The operation with this name, or an error that suggests one.
pub(crate) fn operation(name: &str) -> Result<Operation, String> {
    let unknown =
        || format!("unknown operation `{name}`{}", nearest(name, Operation::all().map(Operation::name)));
    Operation::find(name).ok_or_else(unknown)
}

/// Whether the segment at `index` is the name of an owner or a repository.
pub(crate) fn ignores_case(first: &str, index: usize) -> bool {
    matches!((first, index), ("repos", 1 | 2) | ("orgs" | "users", 1))
}

fn check_write(method: &str, segments: &[String]) -> Result<(), String> {
    if segments.iter().any(|segment| segment == "**") {
        return Err("`**` admits only reads: name each write, by its path or its operation".into());
    }
    let ends_in_parameter = |route: Route| route.parameters().any(|it| it.segments.end == segments.len());
    if segments.last().is_some_and(|last| last.contains('*'))
        && !Route::find(method, segments).is_some_and(ends_in_parameter)
    {
        return Err("a write rule may end in `*` only where that is a parameter of one operation".into());
    }
    Ok(())
}

/// Whether some path fits both a rule and a template.
fn overlaps(rule: &[String], template: &[&str]) -> bool {
    let (Some((first, rule_rest)), Some((part, template_rest))) =
        (rule.split_first(), template.split_first())
    else {
        return template.is_empty() && rule.iter().all(|segment| segment == "**");
    };
    if first == "**" {
        return overlaps(rule_rest, template) || overlaps(rule, template_rest);
    }
    match parameter(part) {
        Some((_, crate::Shape::Path)) => overlaps(rule_rest, template_rest) || overlaps(rule_rest, template),
        Some(_) => overlaps(rule_rest, template_rest),
        None => wildcards::matches(first, part) && overlaps(rule_rest, template_rest),
    }
}

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];
pub(crate) const ANY_METHOD: &str = "*";
