//! From a method and a path to the operation.

use std::ops::Range;
use std::sync::LazyLock;

use super::Operation;

/// The operation that a request is for.
#[derive(Clone, Debug)]
pub struct Route {
    /// The operation.
    pub operation: Operation,
    template: &'static str,
    segments: usize,
}

/// A parameter of a route, and the segments that hold it.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in GitHub's description.
    pub name: &'static str,
    /// What it may hold.
    pub shape: Shape,
    /// The indexes of its segments.
    pub segments: Range<usize>,
}

/// What a parameter may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One segment.
    Text,
    /// A whole number.
    Number,
    /// One segment or more.
    Path,
}

impl Route {
    /// Finds the route of decoded segments. Where several fit, literal segments win over parameters.
    pub fn find(method: &str, segments: &[impl AsRef<str>]) -> Option<Self> {
        static ROOT: LazyLock<Node> = LazyLock::new(Node::of_catalogue);
        let (operation, template) = ROOT.find(if method == "HEAD" { "GET" } else { method }, segments)?;
        Some(Self { operation, template, segments: segments.len() })
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> impl Iterator<Item = Parameter> + use<> {
        // No route has more than one parameter that spans segments.
        let spare = self.segments - parts(self.template).count();
        let mut next = 0;
        parts(self.template).filter_map(move |part| {
            let (start, parameter) = (next, parameter(part));
            next += 1 + if matches!(parameter, Some((_, Shape::Path))) { spare } else { 0 };
            parameter.map(|(name, shape)| Parameter { name, shape, segments: start..next })
        })
    }
}

/// The segments of a path from the catalogue.
pub(crate) fn parts(template: &str) -> impl Iterator<Item = &str> {
    template.split('/').filter(|part| !part.is_empty())
}

/// The name and shape of a segment in braces.
pub(crate) fn parameter(part: &str) -> Option<(&str, Shape)> {
    let inner = part.strip_prefix('{')?.strip_suffix('}')?;
    Some(match inner.split_at(1) {
        ("+", name) => (name, Shape::Path),
        ("#", name) => (name, Shape::Number),
        _ => (inner, Shape::Text),
    })
}

#[derive(Default)]
struct Node {
    literals: std::collections::BTreeMap<&'static str, Node>,
    one: Option<Box<Node>>,
    many: Option<Box<Node>>,
    ends: Vec<(Operation, &'static str)>,
}

impl Node {
    fn of_catalogue() -> Self {
        let mut root = Self::default();
        for operation in Operation::all() {
            for &template in operation.paths() {
                let end = parts(template).fold(&mut root, |node, part| match parameter(part) {
                    None => node.literals.entry(part).or_default(),
                    Some((_, Shape::Path)) => node.many.get_or_insert_default(),
                    Some(_) => node.one.get_or_insert_default(),
                });
                end.ends.push((operation, template));
            }
        }
        root
    }

    fn find(&self, method: &str, segments: &[impl AsRef<str>]) -> Option<(Operation, &'static str)> {
        let Some((first, rest)) = segments.split_first() else {
            return self.ends.iter().copied().find(|(operation, _)| operation.method() == Some(method));
        };
        let spanning =
            |node: &Node| (1..=segments.len()).find_map(|taken| node.find(method, &segments[taken..]));
        (self.literals.get(first.as_ref()).and_then(|node| node.find(method, rest)))
            .or_else(|| self.one.as_ref()?.find(method, rest))
            .or_else(|| spanning(self.many.as_ref()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(method: &str, path: &str) -> Option<&'static str> {
        Route::find(method, &parts(path).collect::<Vec<_>>()).map(|route| route.operation.name())
    }

    #[test]
    fn a_literal_ending_wins_over_a_longer_parameter() {
        assert_eq!(find("GET", "/repos/a/b/branches/x/y"), Some("repos/get-branch"));
        assert_eq!(find("HEAD", "/repos/a/b/branches/x/y/protection"), Some("repos/get-branch-protection"));
        assert_eq!(find("GET", "/repos/a/b/issues/comments"), Some("issues/list-comments-for-repo"));
        assert_eq!(find("POST", "/repos/a/b/issues/1"), None);
    }

    #[test]
    fn each_route_leads_to_its_own_operation() {
        let mut shadowed = Vec::new();
        for operation in Operation::all() {
            for template in operation.paths() {
                assert!(template.matches("{+").count() <= 1, "{template}");
                let path: Vec<_> =
                    parts(template).map(|part| parameter(part).map_or(part, |_| "7")).collect();
                if find(operation.method().unwrap(), &path.join("/")) != Some(operation.name()) {
                    shadowed.push(operation);
                }
            }
        }
        assert_eq!(shadowed, []);
    }
}
