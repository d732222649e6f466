//! Arguments as plain JSON of the type that the schema asks for.

use std::collections::HashMap;

use apollo_compiler::Name;
use apollo_compiler::ast::{self, OperationDefinition, Type};
use apollo_compiler::schema::ExtendedType;
use sandbox_policies::call::Refusal;
use serde_json::{Map, Value};

use super::allowed::{self, schema};
use super::error::{too_large, unlisted};

/// The variables of one operation.
pub(super) struct Values {
    /// `None` for one that is declared but has no value.
    variables: HashMap<Name, Option<Value>>,
    /// How many more bytes the arguments may take. One large variable could be used many times.
    room: usize,
}

impl Values {
    pub(super) fn new(operation: &OperationDefinition, given: &Value) -> Result<Self, Refusal> {
        if !given.is_null() && !given.is_object() {
            return Err(Refusal::malformed("`variables` must be a JSON object."));
        }
        let mut values = Self { variables: HashMap::new(), room: ROOM };
        for variable in &operation.variables {
            let value = match (given.get(variable.name.as_str()), &variable.default_value) {
                (Some(value), _) => Some(value.clone()),
                (None, Some(default)) => values.resolve(default)?,
                (None, None) => None,
            };
            if values.variables.insert(variable.name.clone(), value).is_some() {
                return Err(Refusal::malformed(format!("${:.60} is declared twice.", &*variable.name)));
            }
        }
        Ok(values)
    }

    /// `None` for a variable with no value, which is not the same as null.
    pub(super) fn resolve(&mut self, value: &ast::Value) -> Result<Option<Value>, Refusal> {
        let number = |text: &str| {
            text.parse().map(Value::Number).map_err(|_| Refusal::malformed("A number is too large."))
        };
        let resolved = match value {
            ast::Value::Variable(name) => {
                let undeclared = || Refusal::malformed(format!("${:.60} is not declared.", &**name));
                let Some(value) = self.variables.get(name).ok_or_else(undeclared)? else { return Ok(None) };
                self.room = spend(self.room, weight(value))?;
                value.clone()
            }
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(value) => (*value).into(),
            ast::Value::Enum(name) => name.as_str().into(),
            ast::Value::String(text) => text.as_str().into(),
            ast::Value::Int(digits) => number(digits.as_str())?,
            ast::Value::Float(digits) => number(digits.as_str())?,
            ast::Value::List(items) => items
                .iter()
                .map(|item| Ok(self.resolve(item)?.unwrap_or_default()))
                .collect::<Result<_, Refusal>>()?,
            ast::Value::Object(members) => {
                let mut object = Map::new();
                for (name, member) in members {
                    if self
                        .resolve(member)?
                        .is_some_and(|member| object.insert(name.to_string(), member).is_some())
                    {
                        return Err(Refusal::malformed(format!(
                            "The input `{:.60}` is given twice.",
                            &**name
                        )));
                    }
                }
                Value::Object(object)
            }
        };
        self.room =
            spend(self.room, VALUE + if let ast::Value::String(text) = value { text.len() } else { 0 })?;
        Ok(Some(resolved))
    }

    /// Spells out what GitHub would coerce. In a mutation, an input must be listed or else be empty.
    pub(super) fn coerce(value: Value, ty: &Type, is_mutation: bool) -> Result<Value, Refusal> {
        let name = ty.inner_named_type().as_str();
        let misfit = || Refusal::malformed(format!("A value is not of its type, {ty}."));
        match (value, schema().types.get(name)) {
            (Value::Null, _) if ty.is_non_null() => Err(misfit()),
            (Value::Null, _) => Ok(Value::Null),
            (Value::Array(items), _) if ty.is_list() => {
                items.into_iter().map(|item| Self::coerce(item, ty.item_type(), is_mutation)).collect()
            }
            (single, _) if ty.is_list() => {
                Ok(vec![Self::coerce(single, ty.item_type(), is_mutation)?].into())
            }
            (Value::Object(members), Some(ExtendedType::InputObject(input))) => {
                let mut object = Map::new();
                for (key, member) in members {
                    let is_empty =
                        member.is_null() || member == false || member.as_array().is_some_and(Vec::is_empty);
                    match input
                        .fields
                        .get(key.as_str())
                        .filter(|_| !is_mutation || allowed::rule(name, &key).is_some())
                    {
                        // gh sends null for what it does not mean to change.
                        Some(_)
                            if is_mutation
                                && member.is_null()
                                && !CLEARED_BY_NULL.contains(&key.as_str()) => {}
                        Some(field) => {
                            drop(object.insert(key, Self::coerce(member, &field.ty, is_mutation)?))
                        }
                        None if is_empty => {}
                        None => return Err(unlisted(format_args!("The input {name}.{key:.60}"))),
                    }
                }
                Ok(Value::Object(object))
            }
            (Value::String(text), Some(ExtendedType::Enum(choices)))
                if choices.values.contains_key(text.as_str()) =>
            {
                Ok(text.into())
            }
            (value, Some(ExtendedType::Scalar(_))) => match (name, value) {
                ("ID", Value::Number(number)) => Ok(number.to_string().into()),
                ("Boolean", value @ Value::Bool(_)) | ("Int" | "Float", value @ Value::Number(_)) => {
                    Ok(value)
                }
                ("Boolean" | "Int" | "Float", _) => Err(misfit()),
                (_, value) => Some(value).filter(Value::is_string).ok_or_else(misfit),
            },
            _ => Err(misfit()),
        }
    }
}

/// Every id in a value of this type.
pub(super) fn ids<'a>(value: &'a Value, ty: &Type) -> Vec<&'a str> {
    let name = ty.inner_named_type();
    match value {
        Value::String(id) if name == "ID" => vec![id],
        Value::Array(items) => items.iter().flat_map(|item| ids(item, ty)).collect(),
        Value::Object(_) => {
            let fields = schema().get_input_object(name).into_iter().flat_map(|input| &input.fields);
            fields.flat_map(|(key, field)| ids(&value[key.as_str()], &field.ty)).collect()
        }
        _ => Vec::new(),
    }
}

fn spend(room: usize, bytes: usize) -> Result<usize, Refusal> {
    room.checked_sub(bytes).ok_or_else(|| too_large(format_args!("has arguments of over {} MiB", ROOM >> 20)))
}

fn weight(value: &Value) -> usize {
    VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(members) => members.iter().map(|(key, member)| key.len() + weight(member)).sum(),
            _ => 0,
        }
}

const ROOM: usize = 16 << 20;
const VALUE: usize = size_of::<Value>();
const CLEARED_BY_NULL: [&str; 2] = ["milestoneId", "issueTypeId"];
