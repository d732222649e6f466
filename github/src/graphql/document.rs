//! One operation with nothing left to resolve, and the text that is sent for it.

use std::collections::HashMap;
use std::fmt::Write;

use apollo_compiler::Name;
use apollo_compiler::ast::Type;
use serde_json::{Map, Value, json};

use super::allowed::{self, Rule};
use crate::base::markdown;

/// An operation with its variables, defaults, fragments and conditions resolved.
#[derive(Clone)]
pub(super) struct Document {
    pub(super) is_mutation: bool,
    pub(super) name: Option<Name>,
    pub(super) roots: Vec<Field>,
    /// A key that the document does not use. Under it, we ask where each object that may be foreign is.
    /// Under longer keys that start with it, we ask who wrote each text, and what a mutation has opened.
    pub(super) probe: String,
}

#[derive(Clone)]
pub(super) struct Field {
    /// Its name in the reply.
    pub(super) key: Name,
    pub(super) name: Name,
    /// The type conditions around it, outermost first.
    pub(super) conditions: Vec<Name>,
    pub(super) ty: &'static Type,
    pub(super) rule: &'static Rule,
    pub(super) arguments: Vec<Argument>,
    pub(super) children: Vec<Field>,
    /// Whether its objects may lie in another repository than its parent.
    pub(super) is_probed: bool,
    /// What to make its answer from, if GitHub is not asked.
    pub(super) answer: Option<Value>,
}

#[derive(Clone)]
pub(super) struct Argument {
    pub(super) name: Name,
    pub(super) ty: &'static Type,
    pub(super) value: Value,
}

impl Field {
    /// Null if it is not given.
    pub(super) fn argument(&self, name: &str) -> &Value {
        self.arguments
            .iter()
            .find(|argument| argument.name == name)
            .map_or(&Value::Null, |argument| &argument.value)
    }

    pub(super) fn argument_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.arguments.iter_mut().find(|argument| argument.name == name).map(|argument| &mut argument.value)
    }

    pub(super) fn type_name(&self) -> &'static str {
        self.ty.inner_named_type()
    }

    /// Whether it is a mutation that opens an issue or a pull request.
    pub(super) fn opens(&self) -> bool {
        matches!(self.type_name(), "CreateIssuePayload" | "CreatePullRequestPayload")
    }

    /// An answer of the right shape, with what `known` has under the fields' names and nothing else.
    pub(super) fn shape(&self, known: &Value) -> Value {
        match known {
            Value::Array(items) => items.iter().map(|item| self.shape(item)).collect(),
            Value::Null if self.ty.is_list() => json!([]),
            Value::Null if !self.ty.is_non_null() && !allowed::is_wrapper(self.type_name()) => Value::Null,
            Value::Null if self.children.is_empty() => match allowed::schema().get_enum(self.type_name()) {
                None if matches!(self.type_name(), "String" | "ID" | "URI") => "".into(),
                None if self.type_name() == "Boolean" => false.into(),
                None if matches!(self.type_name(), "Int" | "Float") => 0.into(),
                _ => Value::Null,
            },
            Value::String(text) if let Some(format) = self.rule.prose => markdown::strip(text, format).into(),
            _ if self.children.is_empty() => known.clone(),
            _ => {
                let type_name = known["__typename"].as_str().unwrap_or(self.type_name());
                let applies = |condition: &Name| {
                    condition == type_name || allowed::schema().get_object(condition).is_none()
                };
                let member = |child: &Self| match child.name.as_str() {
                    "__typename" => (child.key.to_string(), type_name.into()),
                    name => (child.key.to_string(), child.shape(&known[name])),
                };
                Value::Object(
                    self.children.iter().filter(|it| it.conditions.iter().all(applies)).map(member).collect(),
                )
            }
        }
    }
}

impl Document {
    /// The body of the request. Every value travels as a JSON variable, where no escape can be misread.
    pub(super) fn body(&self) -> Value {
        let mut printer = Printer { probe: &self.probe, ..Printer::default() };
        printer.selection(&self.roots, None);
        let Printer { text, declarations, variables, .. } = printer;
        let changes = self.is_mutation
            && self.roots.iter().any(|root| root.answer.is_none() && root.name != "__typename");
        let keyword = if changes { "mutation" } else { "query" };
        let declared =
            if declarations.is_empty() { String::new() } else { format!("({})", declarations.join(",")) };
        let query = format!("{keyword} {}{declared}{text}", self.name.as_deref().unwrap_or_default());
        json!({ "query": query, "variables": variables })
    }
}

#[derive(Default)]
struct Printer<'a> {
    probe: &'a str,
    text: String,
    declarations: Vec<String>,
    variables: Map<String, Value>,
    /// Fields with one key merge only if their arguments are the same variables.
    declared: HashMap<(&'a Name, &'a Type, &'a Value), String>,
}

impl<'a> Printer<'a> {
    fn selection(&mut self, fields: &'a [Field], probed: Option<&str>) {
        self.text.push('{');
        for run in fields.chunk_by(|one, other| one.conditions == other.conditions) {
            for condition in &run[0].conditions {
                self.write(format_args!("...on {condition}{{"));
            }
            run.iter().for_each(|field| self.field(field));
            if let Some(text) = run.iter().find(|field| field.rule.has_author()) {
                self.ask_for_author(text.rule.parent);
            }
            self.text.extend(run[0].conditions.iter().map(|_| '}'));
        }
        let probe = self.probe;
        match probed {
            Some("Repository") => self.write(format_args!("{probe}:nameWithOwner")),
            Some("SearchResultItem") => self.write(format_args!(
                "...on RepositoryNode{{{probe}:repository{{nameWithOwner}}}}...on Repository{{{probe}Own:nameWithOwner}}"
            )),
            Some("CreateIssuePayload") => self.write(format_args!("{probe}New:issue{{{OPENED}}}")),
            Some("CreatePullRequestPayload") => self.write(format_args!("{probe}New:pullRequest{{{OPENED}}}")),
            Some(_) => self.write(format_args!("{probe}:repository{{nameWithOwner}}")),
            None if fields.is_empty() => self.text.push_str("__typename"),
            None => {}
        }
        self.text.push('}');
    }

    fn ask_for_author(&mut self, parent: &str) {
        let (probe, home) = (self.probe, "repository{nameWithOwner isPrivate}");
        self.write(format_args!("{probe}By:author{{__typename login}}{probe}As:authorAssociation "));
        if parent == "DiscussionComment" {
            self.write(format_args!("{probe}Of:discussion{{{home}}}"));
        } else {
            self.write(format_args!("{probe}In:{home}"));
        }
    }

    fn field(&mut self, field: &'a Field) {
        if field.answer.is_some() {
            return self.write(format_args!("{}:__typename ", field.key));
        }
        if field.key != field.name {
            self.write(format_args!("{}:", field.key));
        }
        self.text.push_str(&field.name);
        if !field.arguments.is_empty() {
            let arguments: Vec<_> =
                field.arguments.iter().map(|it| format!("{}:${}", it.name, self.declare(it))).collect();
            self.write(format_args!("({})", arguments.join(",")));
        }
        if allowed::schema().types.get(field.type_name()).is_some_and(|it| it.is_leaf()) {
            self.text.push(' ');
        } else {
            self.selection(&field.children, (field.is_probed || field.opens()).then(|| field.type_name()));
        }
    }

    fn declare(&mut self, Argument { name, ty, value }: &'a Argument) -> &str {
        self.declared.entry((name, ty, value)).or_insert_with(|| {
            let is_taken = self.variables.contains_key(name.as_str());
            let variable =
                if is_taken { format!("{name}_{}", self.variables.len()) } else { name.to_string() };
            self.declarations.push(format!("${variable}:{ty}"));
            self.variables.insert(variable.clone(), value.clone());
            variable
        })
    }

    fn write(&mut self, text: std::fmt::Arguments<'_>) {
        self.text.write_fmt(text).expect("a string takes any text");
    }
}

const OPENED: &str = "number repository{nameWithOwner}";
