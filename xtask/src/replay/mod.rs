//! `cargo xtask replay`: sends recordings of GitHub's real traffic through the real binary.
//!
//! The policy admits all that a policy can, so a refusal shows a call that the sandbox misreads.

mod changes;
mod recording;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;

use anyhow::ensure;
use sandbox_tests::{Agent, World, locations};

use self::recording::Recording;
use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with WireMock's `mappings` and `__files` somewhere below it
    folder: PathBuf,
}

/// How the replay of one call ended. Those from `Refused` on are faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Passed,
    /// It hands out a credential, or sends a secret: the sandbox is meant to refuse it.
    Forbidden,
    /// The sandbox had to ask GitHub something, and the answer was not recorded.
    Unjudged,
    Refused,
    Altered,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    tools::require(&[&tools::FOR_A_WORLD[..], &[("python3", "python3")]].concat())?;
    let folders = recording::folders(&args.folder)?;
    ensure!(!folders.is_empty(), "there is no folder named `mappings` in {}", args.folder.display());
    let world = World::new();
    world.policy(&widest_policy()?);
    let mut agent = world.agent("");

    let (mut seen, mut ends, mut unusable) = (HashSet::new(), BTreeMap::<End, usize>::new(), 0);
    for folder in folders {
        let (recordings, count) = recording::read(&folder)?;
        unusable += count;
        let mut is_new =
            |it: &Recording| seen.insert((it.method.clone(), it.host, it.target.clone(), it.body.clone()));
        let calls: Vec<_> = recordings.iter().filter(|it| it.status < 400 && is_new(it)).collect();
        // The sandbox's own look-ups are answered with what the same test read.
        if calls.iter().any(|call| call.method != "GET" || call.path().starts_with("/repositories/")) {
            let reads = recordings.iter().filter(|it| it.method == "GET" && it.status == 200);
            for read in reads.rev() {
                world.script(read.script(&read.path_in_lower_case()));
                read.path_by_id().inspect(|path| world.script(read.script(path)));
            }
        }
        for call in calls {
            let (end, why) = replay(&world, &mut agent, call);
            *ends.entry(end).or_default() += 1;
            if end != End::Passed {
                let file = call.file.strip_prefix(&args.folder).unwrap_or(&call.file).display();
                let line = format!("{end:?}\t{} {}\t{why}\t{file}", call.method, call.target);
                println!("{}", line.replace(|it: char| it.is_control() && it != '\t', " "));
            }
        }
    }
    let counts: Vec<_> = ends.iter().map(|(end, count)| format!("{count} {end:?}").to_lowercase()).collect();
    let total: usize = ends.values().sum();
    println!(
        "{total} different calls that GitHub accepted: {}. {unusable} files could not be used.",
        counts.join(", ")
    );
    ensure!(ends.keys().all(|end| *end < End::Refused), "some calls were refused, or their replies altered");
    Ok(())
}

fn replay(world: &World, agent: &mut Agent, call: &Recording) -> (End, String) {
    world.forget_requests();
    // The sandbox may spell the path in another way, so a header tells the call from a look-up.
    let mark = call.file.to_string_lossy().escape_default().to_string();
    world.script(call.script("/*").with(MARK, &mark).times(1));
    let accept = call.accept.as_deref().unwrap_or_default();
    let url = format!("https://{}{}", call.host, call.target);
    let reply = agent.raw(&call.method, &url, &[("accept", accept), (MARK, &mark)], call.body.as_deref());
    let Some(reason) = reply.header("x-sandbox-refusal") else {
        let change = match reply.status {
            status if status != call.status => Some(format!("status {status} for {}", call.status)),
            _ if call.method == "HEAD" || call.status == 204 => None,
            _ => changes::undocumented(&call.reply, &reply.body),
        };
        return change.map_or((End::Passed, String::new()), |change| (End::Altered, change));
    };
    let seen = world.upstream_requests();
    let is_unanswered = !seen.is_empty() && seen.iter().all(|seen| seen.header(MARK).is_none());
    let end = match reason {
        "denied" | "secret" => End::Forbidden,
        "fact-unavailable" | "repository" | "branch" if is_unanswered => End::Unjudged,
        // The query that is sent also asks where each object is, which no recorded reply says.
        "repository" if call.target == "/graphql" => End::Unjudged,
        _ => End::Refused,
    };
    (end, reply.json()["message"].as_str().unwrap_or(reason).to_owned())
}

fn widest_policy() -> anyhow::Result<String> {
    let data = locations::project().join("policies/data");
    let tables = fs::read_to_string(data.join("rest.tsv"))? + &fs::read_to_string(data.join("own.tsv"))?;
    let names =
        tables.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split('\t').next());
    let allow: Vec<_> = names.chain(["GET /**"]).collect();
    Ok(format!(
        "[agents.replay]\nrepos = ['*/*']\nallow = {allow:?}\nbranches = ['**']\nprotected_files = []\n\
         approval = 'skip'\nalways_ask = []\ngraphql = 'scoped'\ncalls_per_hour = 1000000\n"
    ))
}

const MARK: &str = "x-recording";
