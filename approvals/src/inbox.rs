//! Where one run's questions meet the queue that people answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use sandbox_host::HostCommands;
use sandbox_policies::judge::{self, Ask, HostRequest};
use sandbox_policies::{ApprovalMode, Console, InForce, Live, Operation, Repository, Settings};
use sandbox_receipts::RunId;
use sandbox_state::approvals::{ApprovalRequest, Choice, Proposal, Stamp, Submission};
use sandbox_state::{Approvals, Error};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use crate::hosts::{self, HostAnswers};
use crate::listing::listed;
use crate::model::Rater;
use crate::notify;
use crate::pulls::{GRANT_LIFETIME, Pulls};

/// The requests of one run or gateway, and what has been approved for the rest of it.
pub struct Inbox {
    pub(crate) queue: Approvals,
    pub(crate) rater: Rater,
    pub(crate) run: String,
    pub(crate) pulls: Pulls,
    pub(crate) hosts: HostAnswers,
    pub(crate) started_by: OnceLock<Vec<String>>,
    notify: Vec<String>,
    console: Console,
    commands: HostCommands,
    notices: TaskTracker,
    /// Oldest first. A request stays here when its client gives up, since most clients try again.
    open: Mutex<Vec<Open>>,
    grants: Mutex<HashMap<Scope, Grant>>,
    /// Ticks when a request is opened or answered here.
    changes: watch::Sender<()>,
    /// Whether a terminal shows the open requests.
    is_attended: AtomicBool,
}

/// A request that this run has seen unanswered.
#[derive(Clone)]
struct Open {
    id: String,
    agent: String,
    binding: String,
    expires: Timestamp,
    asks: Vec<judge::Question>,
    /// Its stamp when it was last read.
    stamp: Option<Stamp>,
}

/// An agent, an operation and its repository.
type Scope = (String, Operation, Option<Repository>);

struct Grant {
    note: String,
    /// Given by the mode `once`, so void if the policy has since become stricter.
    is_by_mode: bool,
    since: Instant,
}

impl Inbox {
    /// An inbox with no open request.
    pub fn new(
        queue: Approvals,
        settings: &Settings,
        run: RunId,
        task: Option<String>,
        commands: HostCommands,
    ) -> Self {
        Self {
            queue,
            rater: Rater::new(settings.model.clone(), task, commands.clone()),
            commands,
            run: run.to_string(),
            pulls: Pulls::default(),
            hosts: HostAnswers::default(),
            started_by: OnceLock::new(),
            notify: settings.notify.clone(),
            console: settings.console.clone(),
            notices: TaskTracker::new(),
            open: Mutex::default(),
            grants: Mutex::default(),
            changes: watch::Sender::new(()),
            is_attended: false.into(),
        }
    }

    /// Has each request name the person whose run this is.
    pub fn attribute_to(&self, names: Vec<String>) {
        self.started_by.get_or_init(|| names);
    }

    /// Has a host that a person allows for good written into this policy.
    pub fn editing(mut self, policy: Arc<Live>) -> Self {
        self.hosts.policy = Some(policy);
        self
    }

    /// Whether a person has allowed this run to read the host of `request`.
    pub fn may_read(&self, policy: &InForce, request: &HostRequest) -> bool {
        matches!(self.hosts.find(&hosts::binding(policy, request)), Some(Ok(_)))
    }

    /// Says that a person sees this run's requests at its terminal.
    pub fn attend(&self) {
        self.is_attended.store(true, Relaxed);
    }

    /// Ticks when [`Self::open_ids`] may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// The requests that were unanswered when last seen, oldest first.
    pub fn open_ids(&self) -> Vec<String> {
        self.open.lock().iter().map(|open| open.id.clone()).collect()
    }

    /// The open request with this id, if it still has no answer.
    pub async fn unanswered(&self, id: &str) -> Result<Option<ApprovalRequest>, Error> {
        let Some(open) = self.open.lock().iter().find(|open| open.id == id).cloned() else { return Ok(None) };
        match self.reread(&open).await? {
            Some(request) if request.answer.is_none() => return Ok(Some(request)),
            Some(request) => self.notice_answer(&request, &open.asks).await?,
            None => drop(self.close(id)),
        }
        Ok(None)
    }

    /// As [`Self::unanswered`], but it reads the request only if that has changed.
    pub async fn is_open(&self, id: &str) -> Result<bool, Error> {
        let Some(open) = self.open.lock().iter().find(|open| open.id == id).cloned() else {
            return Ok(false);
        };
        let stamp = Some(self.queue.stamp(&open.agent, &open.binding).await?);
        if stamp == open.stamp && Timestamp::now() < open.expires {
            return Ok(true);
        }
        let is_open = self.unanswered(id).await?.is_some();
        if let Some(open) = self.open.lock().iter_mut().find(|open| open.id == id) {
            open.stamp = stamp;
        }
        Ok(is_open)
    }

    /// Whether a client still waits for this request's answer.
    pub async fn is_held(&self, request: &ApprovalRequest) -> Result<bool, Error> {
        Ok(self.queue.held().await?.contains(request))
    }

    /// Answers a request as it was shown, and says whether this answer was the first.
    pub async fn answer(&self, shown: &ApprovalRequest, decision: Choice, by: &str) -> Result<bool, Error> {
        let is_first = self.queue.answer(shown, decision, by).await?;
        self.unanswered(&shown.id).await?;
        self.changes.send_replace(());
        Ok(is_first)
    }

    /// Brings the open requests up to date, and lets the notify commands finish, within reason.
    pub async fn finish(&self) {
        for id in self.open_ids() {
            if self.is_open(&id).await.is_err() {
                break;
            }
        }
        self.notices.close();
        if tokio::time::timeout(NOTICE_GRACE, self.notices.wait()).await.is_err() {
            tracing::warn!("the notify command was still running at the end, and was stopped");
        }
    }

    pub(crate) async fn can_be_answered(&self) -> Result<bool, Error> {
        Ok(self.is_attended.load(Relaxed) || self.queue.is_watched().await?)
    }

    /// Stores a question, unless the same one is there. With the queue full, there is no request.
    pub(crate) async fn submit(
        &self,
        question: Proposal,
        ask: &Ask,
        is_held: bool,
    ) -> Result<Option<ApprovalRequest>, Error> {
        let request = match self.queue.submit(question).await? {
            Submission::QueueFull => return Ok(None),
            Submission::Known(request) => request,
            Submission::New(request) => {
                if !self.notify.is_empty() {
                    self.notices.spawn(notify::tell(
                        self.notify.clone(),
                        self.commands.clone(),
                        listed(&request, is_held, &self.console),
                    ));
                }
                request
            }
        };
        self.follow(&request, ask);
        Ok(Some(request))
    }

    /// Has an unanswered request shown here, whichever run stored it.
    pub(crate) fn follow(&self, request: &ApprovalRequest, ask: &Ask) {
        let (mut open, now) = (self.open.lock(), Timestamp::now());
        open.retain(|open| open.expires > now);
        if request.answer.is_none() && open.iter().all(|open| open.id != request.id) {
            open.push(Open {
                id: request.id.clone(),
                agent: request.question.agent.clone(),
                binding: request.question.binding.clone(),
                expires: request.expires(),
                asks: ask.questions.clone(),
                stamp: None,
            });
            self.changes.send_replace(());
        }
    }

    /// Picks up answers given elsewhere to requests like this one, whose clients may have left.
    pub(crate) async fn catch_up(&self, agent: &str, ask: &Ask) -> Result<(), Error> {
        let is_alike =
            |open: &&Open| open.agent == agent && open.asks.iter().any(|it| ask.questions.contains(it));
        let alike: Vec<_> = self.open.lock().iter().filter(is_alike).map(|open| open.id.clone()).collect();
        for id in alike {
            self.is_open(&id).await?;
        }
        Ok(())
    }

    /// Gives an answer its effect on the rest of the run, and withdraws the requests that it settles.
    pub(crate) async fn notice_answer(
        &self,
        request: &ApprovalRequest,
        asks: &[judge::Question],
    ) -> Result<(), Error> {
        let Some(answer) = &request.answer else { return Ok(()) };
        if let Some(host) = request.question.host() {
            self.hosts.notice(request, host, answer);
            self.close(&request.id);
            return self.queue.spend(request).await.map(drop);
        }
        // "For the rest of the run" means a run that was waiting when the person said so.
        let is_for_this_run = self.close(&request.id) || request.question.run == self.run;
        let is_for_run = is_for_this_run && answer.decision == Choice::ApproveForRun;
        if matches!(answer.decision, Choice::Deny { .. }) {
            // A denial of the pull request outweighs what was said along with its push.
            self.pulls.take(&request.question);
            return Ok(());
        }
        for asked in asks {
            if is_for_run || (request.question.once && asked.mode == ApprovalMode::Once) {
                let note = format!("{}, for the rest of the run (request {})", answer.by, request.id);
                self.grant(&request.question.agent, asked, note, !is_for_run);
            }
        }
        let is_settled = |open: &&Open| {
            !open.asks.is_empty() && open.asks.iter().all(|asked| self.granted(&open.agent, asked).is_some())
        };
        let settled: Vec<_> = self.open.lock().iter().filter(is_settled).cloned().collect();
        for open in settled {
            if let Some(request) = self.reread(&open).await?.filter(|request| request.answer.is_none()) {
                self.queue.spend(&request).await?;
            }
            self.close(&open.id);
        }
        Ok(())
    }

    pub(crate) fn grant(&self, agent: &str, asked: &judge::Question, note: String, is_by_mode: bool) {
        self.grants.lock().insert(scope(agent, asked), Grant { note, is_by_mode, since: Instant::now() });
    }

    /// Who approved this operation in this repository for the rest of the run, if anybody did.
    pub(crate) fn granted(&self, agent: &str, asked: &judge::Question) -> Option<String> {
        let grants = self.grants.lock();
        let grant =
            grants.get(&scope(agent, asked)).filter(|grant| grant.since.elapsed() < GRANT_LIFETIME)?;
        (!asked.always_asks && (!grant.is_by_mode || asked.mode == ApprovalMode::Once))
            .then(|| grant.note.clone())
    }

    async fn reread(&self, open: &Open) -> Result<Option<ApprovalRequest>, Error> {
        Ok(self.queue.find(&open.agent, &open.binding).await?.filter(|request| request.id == open.id))
    }

    /// Says whether the request was open.
    fn close(&self, id: &str) -> bool {
        self.open.lock().extract_if(.., |open| open.id == id).count() > 0
    }
}

fn scope(agent: &str, asked: &judge::Question) -> Scope {
    (agent.to_owned(), asked.operation, asked.repository.clone())
}

const NOTICE_GRACE: Duration = Duration::from_secs(5);
