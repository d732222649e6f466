//! A description in the making.

use sandbox_policies::call::{Call, Facts, Refusal};
use serde_json::Value;

use super::lines::Lines;
use crate::base::api::Api;

pub(super) struct Draft<'a> {
    pub(super) call: &'a Call,
    pub(super) facts: &'a Facts,
    pub(super) api: Api<'a>,
    pub(super) details: Lines<'a>,
    pub(super) shown_facts: Vec<String>,
    pub(super) lookups_left: u32,
    pub(super) failure: Option<Refusal>,
}

impl Draft<'_> {
    pub(super) fn repository(&self) -> Option<String> {
        self.call.repository(self.facts).map(ToString::to_string)
    }

    pub(super) async fn look_up(&mut self, path: &str) -> Option<Value> {
        self.lookups_left = self.lookups_left.checked_sub(1)?;
        self.api.find(path).await.map_err(|refusal| self.failure = Some(refusal)).ok()?
    }

    /// `acme/app#42`, with its title if that is known.
    pub(super) fn issue(&mut self, number: impl std::fmt::Display, title: Option<&str>) -> String {
        let name = format!("{}#{number}", self.repository().unwrap_or_default());
        let Some(title) = title else { return name };
        self.shown_facts.push(title.to_owned());
        format!("{name}, {title}")
    }
}
