//! The flags that choose some of the calls.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::{Span, Timestamp, ZonedDateTime, civil, tz::TimeZone};
use sandbox_policies::call::Reason;
use sandbox_policies::{Repository, wildcards};
use sandbox_receipts::{Call, Decision};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only the calls of this agent
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Only calls to this repository; `*` stands for any text
    #[arg(long, visible_alias = "repository", value_name = "OWNER/NAME", value_parser = repository)]
    repo: Vec<String>,
    /// Only calls with this decision
    #[arg(long, value_delimiter = ',', value_parser = decision())]
    decision: Vec<Decision>,
    /// Only calls that were refused for this reason
    #[arg(long, value_delimiter = ',')]
    reason: Vec<Reason>,
    /// Only calls that would change something
    #[arg(long)]
    writes: bool,
    /// Only calls at or after this time: 2027-03-01, 2027-03-01T14:00 (UTC unless it has an offset), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only calls before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

impl Filter {
    pub fn admits(&self, call: &Call) -> bool {
        let touches = |pattern: &String| {
            let implied = call.actions.iter().map(|action| &action.repository);
            implied.chain([&call.repository]).flatten().any(|name| wildcards::matches(pattern, name))
        };
        (self.agent.is_empty() || self.agent.contains(&call.agent))
            && (self.repo.is_empty() || self.repo.iter().any(touches))
            && (self.decision.is_empty() || self.decision.contains(&call.decision))
            && (self.reason.is_empty()
                || self.reason.iter().any(|it| call.reason.as_deref() == Some(it.as_str())))
            && (call.write || !self.writes)
            && self.since.is_none_or(|since| call.time >= since)
            && self.until.is_none_or(|until| call.time < until)
    }
}

fn repository(typed: &str) -> Result<String, &'static str> {
    match Repository::from_typed(typed) {
        Some(repository) => Ok(repository.to_string()),
        None if typed.contains('*') => Ok(typed.to_ascii_lowercase()),
        None => Err("write owner/name"),
    }
}

fn decision() -> impl TypedValueParser<Value = Decision> {
    PossibleValuesParser::new(Decision::ALL.map(Decision::as_str))
        .try_map(|word| Decision::ALL.into_iter().find(|it| it.as_str() == word).ok_or("not a decision"))
}

/// A time as people type it, or an age.
pub fn time(typed: &str) -> Result<Timestamp, &'static str> {
    let in_utc = |_| {
        Ok::<_, jiff::Error>(typed.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::UTC)?.timestamp())
    };
    let ago =
        |_| Ok::<_, jiff::Error>(ZonedDateTime::now().checked_sub(typed.parse::<Span>()?.abs())?.timestamp());
    typed
        .parse()
        .or_else(in_utc)
        .or_else(ago)
        .map_err(|_| "write 2027-03-01, 2027-03-01T14:00, or an age such as 2h")
}
