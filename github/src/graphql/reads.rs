//! The actions of what a document reads.

use std::collections::HashSet;

use sandbox_policies::call::{Action, Effect, Place, Refusal};
use sandbox_policies::{InForce, Operation, Repository};
use serde_json::Value;

use super::allowed;
use super::document::Field;
use super::error::unlisted;
use super::nodes::{self, Nodes};
use crate::operation::{effects, search};

/// Gathers one action for each operation in each place.
pub(super) struct Reads<'a> {
    policy: &'a InForce,
    pub(super) actions: Vec<Action>,
    seen: HashSet<(Operation, Place)>,
}

impl<'a> Reads<'a> {
    pub(super) fn new(policy: &'a InForce) -> Self {
        Self { policy, actions: Vec::new(), seen: HashSet::new() }
    }

    /// Reads a root field of a query. A search is confined on the way.
    pub(super) fn root(&mut self, field: &mut Field, nodes: &Nodes) -> Result<(), Refusal> {
        let text = |name| field.argument(name).as_str().unwrap_or_default();
        let places = match field.name.as_str() {
            "repository" => vec![Place::Repository(effects::repository(text("owner"), text("name"))?)],
            "search" => self.search(field)?,
            "node" | "nodes" => {
                let ids =
                    field.argument("ids").as_array().into_iter().flatten().chain([field.argument("id")]);
                ids.filter(|id| !id.is_null()).map(|id| self.node(nodes.get(id))).collect::<Result<_, _>>()?
            }
            _ => vec![Place::Account],
        };
        let before = self.actions.len();
        for place in &places {
            self.field(field, place)?;
        }
        // Even a name tells that the repository exists.
        if self.actions.len() == before && field.name == "repository" {
            places.iter().for_each(|place| self.need(&[REPOSITORY], place));
        }
        Ok(())
    }

    pub(super) fn children(&mut self, field: &Field, place: &Place) -> Result<(), Refusal> {
        field.children.iter().try_for_each(|child| self.field(child, place))
    }

    fn field(&mut self, field: &Field, place: &Place) -> Result<(), Refusal> {
        self.need(&field.rule.operations, place);
        // A comparison can reach into a fork: `owner:branch`, or `owner:name:branch`.
        if let Some(parts @ [_, _, ..]) =
            field.argument("headRef").as_str().map(|it| it.split(':').collect::<Vec<_>>()).as_deref()
        {
            let name =
                if parts.len() > 2 { parts[1] } else { repository_of(place).map_or("", Repository::name) };
            self.need(&field.rule.operations, &Place::Repository(effects::repository(parts[0], name)?));
        }
        // Past an edge, only the reply tells which repository a field is in. It is judged then.
        let is_edge = field.rule.leaves && !matches!(field.name.as_str(), "repository" | "search");
        if is_edge { Ok(()) } else { self.children(field, place) }
    }

    fn node(&mut self, node: &Value) -> Result<Place, Refusal> {
        let kind = node["__typename"].as_str().unwrap_or_default();
        let operation =
            allowed::by_id(kind).ok_or_else(|| unlisted(format_args!("Fetching a {kind} by its id")))?;
        let place = Place::Repository(nodes::home(node).ok_or_else(nodes::outside)?);
        self.need(&[operation], &place);
        Ok(place)
    }

    fn search(&mut self, field: &mut Field) -> Result<Vec<Place>, Refusal> {
        let kind = field.argument("type").as_str().unwrap_or_default();
        let operation = match kind {
            "ISSUE" | "ISSUE_ADVANCED" => SEARCH_ISSUES,
            "REPOSITORY" => SEARCH_REPOSITORIES,
            "DISCUSSION" => DISCUSSIONS,
            _ => return Err(unlisted(format_args!("A search of type {kind}"))),
        };
        let given = field.argument("query").as_str().unwrap_or_default();
        let (confined, mut places) = search::constrain(self.policy, given, kind == "ISSUE_ADVANCED")?;
        if let Some(query) = field.argument_mut("query") {
            *query = confined.into();
        }
        let reach = places.iter().cloned().map(Effect::Reach).collect();
        self.actions.push(Action { effects: reach, ..Action::new(operation, Place::Account) });
        places.extend(places.is_empty().then(|| Place::Owner("*".into())));
        Ok(places)
    }

    /// Needs the first of `operations` that the rules admit. If they admit none, the judge names the first.
    pub(super) fn need(&mut self, operations: &[Operation], place: &Place) {
        let admitted = operations.iter().find(|it| self.policy.admits(**it, repository_of(place)));
        if let Some(&operation) = admitted.or(operations.first())
            && self.seen.insert((operation, place.clone()))
        {
            self.actions.push(Action::new(operation, place.clone()));
        }
    }
}

fn repository_of(place: &Place) -> Option<&Repository> {
    if let Place::Repository(repository) = place { Some(repository) } else { None }
}

pub(super) const REPOSITORY: Operation = Operation::named("repos/get");
const SEARCH_ISSUES: Operation = Operation::named("search/issues-and-pull-requests");
const SEARCH_REPOSITORIES: Operation = Operation::named("search/repos");
const DISCUSSIONS: Operation = Operation::named("discussions/read");
