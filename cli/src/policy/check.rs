//! `sandbox policy check`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use sandbox_common::text::{count, grouped, shorten, visible};
use sandbox_github::Hosts;
use sandbox_policies::call::Reason;
use sandbox_policies::{Agent, Ceiling, Gap, Live};
use sandbox_receipts::{Call, Decision, Status};
use serde_json::json;

use super::replay::{Asks, Replay};
use super::{PolicyArgs, accept};
use crate::output::{self, Listing};
use crate::paths;
use crate::receipts::{Logs, exit_code, open_output};

#[derive(clap::Args)]
pub struct Args {
    /// The policy file, or a ceiling [default: ~/.config/sandbox/policy.toml]
    #[arg(value_name = "FILE", conflicts_with = "policy")]
    file: Option<PathBuf>,
    /// List the calls in these logs, folders or runs whose verdict would change
    #[arg(long, value_name = "RECEIPTS")]
    against: Vec<PathBuf>,
    /// Trust the public keys in this file, in place of this host's; may be repeated
    #[arg(long = "key", value_name = "FILE", requires = "against")]
    keys: Vec<PathBuf>,
    /// Exit with 1 on any warning, and with --against on any verdict that would change
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    flags: PolicyArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.flags.policy = args.file.take().or(args.flags.policy);
    if let Some(ceiling) = args.flags.policy.take_if(|file| Ceiling::is_in(file)) {
        args.flags.ceilings.ceiling.insert(0, ceiling);
        return check_ceilings(&args);
    }
    if args.flags.policy.is_none() && args.flags.additions().is_empty() {
        let default = paths::default_policy()?;
        if default.symlink_metadata().is_err() && !args.flags.ceilings.ceiling.is_empty() {
            return check_ceilings(&args);
        }
        args.flags.policy = Some(default);
    }
    let live = args.flags.read()?;
    let mut agents: Vec<&Agent> = live.starting().agents.values().map(|agent| &**agent).collect();
    if args.flags.agent.is_some() || agents.is_empty() {
        let name = args.flags.choose_agent(&live)?;
        agents.retain(|agent| agent.name == name);
    }
    let (settings, ceilings) = (&live.starting().settings, live.ceilings());
    sandbox_assembly::check_keys(settings)?;
    let mut warnings: Vec<_> = Gap::all(&ceilings).iter().map(Gap::to_string).collect();
    if settings.state.is_some() && settings.approvers.is_empty() && !settings.trusted_keys.is_empty() {
        warnings
            .push("`trusted_keys` may only ask, so nobody can answer: add `approvers` to [approvals]".into());
    }
    for agent in &agents {
        let beyond = ceilings.iter().filter_map(|ceiling| ceiling.excess(agent));
        let all = agent.warnings().into_iter().chain(agent.risks()).chain(beyond);
        warnings.extend(all.map(|warning| format!("{}: {warning}", agent.name)));
        warnings.extend(agent.dead_rules());
    }
    warnings.iter().for_each(|warning| output::say(format_args!("warning: {}", visible(warning))));
    let accepted = accept::require_accepted(&live);
    if let Err(unaccepted) = &accepted {
        output::say(format_args!("warning: {unaccepted:#}"));
    }

    let mut out = open_output(&args.listing.destination)?;
    let names: Vec<&str> = agents.iter().map(|agent| agent.name.as_str()).collect();
    let file = live.path().map(|path| path.to_string_lossy());
    let (mut status, mut changed) = (Status::Complete, 0);
    if !args.against.is_empty() {
        (status, changed) = compare(&args, &live, &names, &mut out)?;
    } else if args.listing.json {
        output::json_line(&mut out, &json!({ "file": file, "agents": names, "warnings": warnings }))?;
    } else {
        let (agents, warnings) =
            (count(names.len() as u64, "agent"), count(warnings.len() as u64, "warning"));
        let file = file.unwrap_or("The policy".into());
        writeln!(out, "{} is valid: {agents} ({}), {warnings}.", visible(&file), names.join(", "))?;
    }
    out.flush()?;
    if args.strict && (changed > 0 || !warnings.is_empty() || accepted.is_err()) {
        return Ok(ExitCode::FAILURE);
    }
    Ok(exit_code(status))
}

/// Checks the named ceilings alone, as before they are rolled out.
fn check_ceilings(args: &Args) -> anyhow::Result<ExitCode> {
    ensure!(
        args.against.is_empty() && args.flags.additions().is_empty() && args.flags.agent.is_none(),
        "a ceiling is checked alone; to check a policy under it, name the policy and add --ceiling"
    );
    let files = &args.flags.ceilings.ceiling;
    let open = |file: &PathBuf| Ceiling::open(file).map(Arc::new).map_err(|problem| anyhow!("{problem:#}"));
    let ceilings = files.iter().map(open).collect::<anyhow::Result<Vec<_>>>()?;
    let warnings: Vec<_> = Gap::all(&ceilings).iter().map(Gap::to_string).collect();
    warnings.iter().for_each(|warning| output::say(format_args!("warning: {}", visible(warning))));

    let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let mut out = open_output(&args.listing.destination)?;
    if args.listing.json {
        output::json_line(&mut out, &json!({ "ceilings": names, "warnings": warnings }))?;
    } else {
        let warnings = count(warnings.len() as u64, "warning");
        writeln!(out, "The ceiling in {} is valid: {warnings}.", visible(&names.join(" and ")))?;
    }
    out.flush()?;
    Ok(if args.strict && !warnings.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Judges each past call again. With one agent in view, that agent stands in for whoever made the call.
fn compare(args: &Args, live: &Live, names: &[&str], out: &mut impl Write) -> anyhow::Result<(Status, u64)> {
    let hosts = Hosts::new(live.starting().settings.host.as_deref());
    let policies: BTreeMap<_, _> = live
        .starting()
        .agents
        .keys()
        .filter_map(|name| Some((name.as_str(), live.settled(name).ok()?)))
        .collect();
    let reader = Logs { paths: args.against.clone(), last: false, keys: args.keys.clone() }.reader()?;
    let (mut judged, mut changed, mut strangers) = (0, 0, 0);
    let mut alike: BTreeMap<[String; 4], (u64, String)> = BTreeMap::new();
    let status = reader.each_call(|log, call| {
        let name = if let [only] = names { only } else { call.agent.as_str() };
        let Some(policy) = policies.get(name) else {
            strangers += 1;
            return Ok(());
        };
        let Some(replay) = Replay::of(&call, &hosts) else { return Ok(()) };
        judged += 1;
        let Some((was, now)) = change(&call, replay.judge(policy)) else {
            return Ok(());
        };
        changed += 1;
        if args.listing.json {
            let mut object = serde_json::to_value(&call)?;
            (object["run"], object["was"], object["now"]) = (json!(log.run()), json!(was), json!(now));
            return Ok(output::json_line(out, &object)?);
        }
        let what = call.operation.clone().unwrap_or_else(|| shorten(&call.request(), 60).into_owned());
        let first = || (0, format!("{} ({}:{})", shorten(&call.request(), 80), log.run(), call.seq));
        alike.entry([was, now, what, call.repository.clone().unwrap_or_default()]).or_insert_with(first).0 +=
            1;
        Ok(())
    })?;
    ensure!(
        judged > 0 || strangers == 0,
        "the policy has none of these runs' agents: choose one with --agent"
    );
    if strangers > 0 {
        output::say(format_args!(
            "left out {} by agents that the policy does not have",
            count(strangers, "call")
        ));
    }
    if !args.listing.json {
        let row = |([was, now, what, repository], (calls, first)): ([String; 4], (u64, String))| {
            [was, now, grouped(calls), what, repository, first].map(|cell| visible(&cell).into_owned())
        };
        if changed > 0 {
            let rows: Vec<_> = alike.into_iter().map(row).collect();
            output::table(out, ["WAS", "NOW", "CALLS", "OPERATION", "REPOSITORY", "THE FIRST"], &rows)?;
        }
        writeln!(out, "The verdict would change for {} of {}.", grouped(changed), count(judged, "call"))?;
    }
    Ok((status, changed))
}

/// The old verdict and the new, if they differ in whether the call goes through or has to ask.
fn change(call: &Call, now: Result<Asks, Reason>) -> Option<(String, String)> {
    let refusal = |reason| format!("refuse ({reason})");
    if call.decision != Decision::Refuse {
        let has_asked =
            call.approval.as_deref().is_some_and(|it| !NEEDED_NONE.iter().any(|words| it.starts_with(words)));
        return match now {
            Err(reason) => Some((call.decision.to_string(), refusal(reason))),
            Ok(Asks::Yes) if !has_asked => Some(("allow".into(), "ask".into())),
            // What always asks is found in the body, which is not judged again.
            Ok(Asks::No) if has_asked && call.always_ask.is_empty() => Some(("ask".into(), "allow".into())),
            Ok(_) => None,
        };
    }
    let was: Reason = call.reason.as_deref()?.parse().ok()?;
    // The receipt must hold what the call was refused for. Of a secret or a cap, say, it does not.
    let is_replayed = match was {
        Reason::NoRule | Reason::Denied | Reason::Host | Reason::Graphql => true,
        Reason::Ceiling => call.body_sha256.is_none(),
        Reason::Repository => call.repository.is_some(),
        Reason::Branch => call.actions.iter().any(|action| !action.refs.is_empty()),
        Reason::ApprovalPending | Reason::ApprovalDenied => now == Ok(Asks::No),
        _ => false,
    };
    let now = match now.ok().filter(|_| is_replayed)? {
        _ if was == Reason::Graphql => "judged by its fields",
        Asks::Yes => "ask",
        Asks::No => "allow",
    };
    Some((refusal(was), now.into()))
}

/// How the `approval` of a receipt starts if the write did not have to ask.
const NEEDED_NONE: [&str; 2] = ["policy", "would not ask: the policy skips"];
