//! Resolves a request into a [`Document`], and refuses whatever the allow-list does not have.

use std::collections::{HashMap, HashSet};

use apollo_compiler::ast::{self, Definition, DirectiveList, OperationType, Selection};
use apollo_compiler::parser::Parser;
use apollo_compiler::{Name, Node};
use sandbox_policies::call::{Reason, Refusal};
use serde_json::Value;

use super::allowed::{self, is_wrapper, schema};
use super::document::{Argument, Document, Field};
use super::error::{too_large, unlisted};
use super::values::Values;

/// The usual rules of validation are left to GitHub: gh's own documents break one.
pub(super) fn parse(body: &Value) -> Result<Document, Refusal> {
    let text =
        body["query"].as_str().ok_or_else(|| Refusal::malformed("Send one JSON object with a `query`."))?;
    if text.len() > LONGEST_TEXT {
        return Err(too_large(format_args!("is over {} KiB long", LONGEST_TEXT >> 10)));
    }
    let mut parser = Parser::new().recursion_limit(2 * DEEPEST).token_limit(MOST_TOKENS);
    let syntax = parser.parse_ast(text, "query").map_err(|invalid| {
        if parser.tokens_reached() > MOST_TOKENS || parser.recursion_reached() > 2 * DEEPEST {
            return too_large(format_args!("has over {MOST_TOKENS} tokens, or is nested too deeply"));
        }
        let place = invalid.errors.iter().find_map(|error| error.line_column_range());
        let place = place.map(|it| format!(" at line {}, column {}", it.start.line, it.start.column));
        Refusal::malformed(format!("The query is not valid GraphQL{}.", place.unwrap_or_default()))
    })?;

    let (mut operations, mut fragments) = (Vec::new(), HashMap::new());
    for definition in &syntax.definitions {
        match definition {
            Definition::OperationDefinition(operation) => operations.push(operation),
            Definition::FragmentDefinition(it) if fragments.insert(&it.name, &**it).is_none() => {}
            _ => {
                return Err(Refusal::malformed(
                    "A query holds only operations, and fragments of different names.",
                ));
            }
        }
    }
    if let Some(chosen) = body["operationName"].as_str().filter(|name| !name.is_empty()) {
        operations.retain(|operation| operation.name.as_deref() == Some(chosen));
    }
    let [operation] = operations[..] else {
        return Err(Refusal::malformed(
            "The query must hold one operation, or `operationName` must pick one.",
        ));
    };
    let root = match operation.operation_type {
        OperationType::Query => "Query",
        OperationType::Mutation => "Mutation",
        OperationType::Subscription => return Err(unlisted("A subscription")),
    };

    let values = Values::new(operation, &body["variables"])?;
    let mut expander = Expander { fragments, values, keys: HashSet::new(), selections: 0 };
    let mut roots = Vec::new();
    let at = At { parent: root, conditions: &[], depth: 0, is_root: true, is_leaving: false, edge: None };
    expander.expand(&operation.selection_set, at, &mut roots)?;
    let is_unused = |probe: &String| !expander.keys.iter().any(|key| key.starts_with(probe.as_str()));
    let probe =
        (0..=MOST_SELECTIONS).map(|count| format!("home{count}_")).find(is_unused).unwrap_or_default();
    Ok(Document { is_mutation: root == "Mutation", name: operation.name.clone(), roots, probe })
}

struct Expander<'a> {
    fragments: HashMap<&'a Name, &'a ast::FragmentDefinition>,
    values: Values,
    keys: HashSet<&'a Name>,
    selections: usize,
}

/// Where in the document a selection is.
#[derive(Clone, Copy)]
struct At<'a> {
    parent: &'a str,
    conditions: &'a [Name],
    depth: usize,
    is_root: bool,
    /// Inside the wrappers of a list whose objects may be in another repository.
    is_leaving: bool,
    /// The field past which we may be in another repository.
    edge: Option<&'a str>,
}

impl<'a> Expander<'a> {
    fn expand(
        &mut self,
        selections: &'a [Selection],
        at: At<'_>,
        fields: &mut Vec<Field>,
    ) -> Result<(), Refusal> {
        // A fragment that spreads itself ends here too.
        if at.depth > DEEPEST {
            return Err(too_large(format_args!("nests fields and fragments more than {DEEPEST} deep")));
        }
        for selection in selections {
            self.selections += 1;
            if self.selections > MOST_SELECTIONS {
                return Err(too_large(format_args!(
                    "has over {MOST_SELECTIONS} fields once its fragments are expanded"
                )));
            }
            let (condition, inner) = match selection {
                Selection::Field(field) if self.is_included(&field.directives)? => {
                    fields.push(self.field(field, at)?);
                    continue;
                }
                Selection::InlineFragment(it) if self.is_included(&it.directives)? => {
                    (it.type_condition.as_ref(), &it.selection_set)
                }
                Selection::FragmentSpread(spread) if self.is_included(&spread.directives)? => {
                    let undefined = || {
                        Refusal::malformed(format!(
                            "The fragment {:.60} is not defined.",
                            &*spread.fragment_name
                        ))
                    };
                    let fragment = *self.fragments.get(&spread.fragment_name).ok_or_else(undefined)?;
                    (Some(&fragment.type_condition), &fragment.selection_set)
                }
                _ => continue,
            };
            let (mut conditions, mut parent) = (at.conditions.to_vec(), at.parent);
            if let Some(condition) = condition.filter(|condition| *condition != at.parent) {
                let is_special = |name: &str| matches!(name, "Query" | "Mutation") || is_wrapper(name);
                if !schema().types.contains_key(condition) || is_special(condition) || is_special(at.parent) {
                    return Err(unlisted(format_args!(
                        "A fragment on {:.60} in {}",
                        &**condition, at.parent
                    )));
                }
                conditions.push(condition.clone());
                parent = condition;
            }
            self.expand(inner, At { parent, conditions: &conditions, depth: at.depth + 1, ..at }, fields)?;
        }
        Ok(())
    }

    fn field(&mut self, field: &'a ast::Field, at: At<'_>) -> Result<Field, Refusal> {
        let (parent, name) = (at.parent, field.name.as_str());
        let (Some(rule), Ok(definition)) = (allowed::rule(parent, name), schema().type_field(parent, name))
        else {
            return Err(unlisted(format_args!("The field {parent}.{name:.60}")));
        };
        let type_name = definition.ty.inner_named_type().as_str();
        // Even an error about what lies further in would tell something of it.
        let is_flat = field.selection_set.is_empty() || type_name == "Actor";
        if let Some(edge) = at.edge.filter(|_| !is_flat && !rule.operations.is_empty()) {
            let message = format!(
                "{parent}.{name} cannot be selected past `{edge}`, which can lead to another repository. \
                 Ask for it in a query that starts from its own repository."
            );
            return Err(Refusal::new(Reason::Graphql, message));
        }

        let key = field.alias.as_ref().unwrap_or(&field.name);
        if key.len() > LONGEST_KEY {
            return Err(too_large(format_args!("has an alias of over {LONGEST_KEY} bytes")));
        }
        self.keys.insert(key);
        let is_item = at.is_leaving && matches!(name, "nodes" | "edges" | "node");
        let is_leaving = rule.leaves || is_item;
        let edge = at.edge.or((rule.leaves && !at.is_root).then_some(name));
        let mut children = Vec::new();
        // The objects of a list that is always empty are not in our schema.
        if schema().types.contains_key(type_name) {
            let inner = At {
                parent: type_name,
                conditions: &[],
                depth: at.depth + 1,
                is_root: false,
                is_leaving: is_leaving && is_wrapper(type_name),
                edge,
            };
            self.expand(&field.selection_set, inner, &mut children)?;
        }
        Ok(Field {
            key: key.clone(),
            name: field.name.clone(),
            conditions: at.conditions.to_vec(),
            ty: &definition.ty,
            rule,
            arguments: self.arguments(&field.arguments, definition, parent == "Mutation")?,
            children,
            is_probed: is_leaving && !is_wrapper(type_name),
            answer: rule.is_empty.then_some(Value::Null),
        })
    }

    fn arguments(
        &mut self,
        given: &[Node<ast::Argument>],
        field: &'static ast::FieldDefinition,
        is_mutation: bool,
    ) -> Result<Vec<Argument>, Refusal> {
        let (mut arguments, mut seen) = (Vec::new(), HashSet::new());
        for argument in given {
            let name = argument.name.clone();
            let definition =
                field.argument_by_name(&name).filter(|_| seen.insert(&argument.name)).ok_or_else(|| {
                    Refusal::malformed(format!(
                        "The argument `{:.60}` of {} is unknown or repeated.",
                        &*name, field.name
                    ))
                })?;
            if let Some(value) = self.values.resolve(&argument.value)? {
                let value = Values::coerce(value, &definition.ty, is_mutation)?;
                arguments.push(Argument { name, ty: &definition.ty, value });
            }
        }
        Ok(arguments)
    }

    fn is_included(&mut self, directives: &DirectiveList) -> Result<bool, Refusal> {
        let mut is_included = true;
        for directive in directives {
            let condition =
                directive.specified_argument_by_name("if").map(|value| self.values.resolve(value));
            match (directive.name.as_str(), condition.transpose()?.flatten()) {
                ("include", Some(Value::Bool(is_met))) => is_included &= is_met,
                ("skip", Some(Value::Bool(is_met))) => is_included &= !is_met,
                (name, _) => return Err(unlisted(format_args!("This use of @{name:.60}"))),
            }
        }
        Ok(is_included)
    }
}

const LONGEST_TEXT: usize = 1 << 20;
const LONGEST_KEY: usize = 256;
const MOST_TOKENS: usize = 50_000;
const MOST_SELECTIONS: usize = 5000;
const DEEPEST: usize = 32;
