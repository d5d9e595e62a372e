//! One batch of the merge queue: a commit for each task, the checks on the last of them, and one step of the target.
//!
//! Each worktree's record names its commit before the target moves. So a batch that is tried again after a kill finds
//! what has landed, and lands nothing twice.

use lemon_omp_protocol::task::{CheckRun, Conflict, Fate};

use super::builder::Builder;
use super::candidate::{Built, Candidate};
use super::checking::{Checker, Interest, catch_up};
use super::context::Context;
use super::landing::{self, MAX_BUILDS, Move, PostHook};
use super::recovery;
use crate::api::{Error, MergeStyle, Result, SessionId};
use crate::host::check_command::CheckCommand;
use crate::host::checkout::Step;
use crate::host::git::{Capture, Hooks, Landed, MergeResult, Target, WorktreeRecord, refusal};
use crate::text::Untrusted;

#[derive(Clone)]
pub struct Batch {
    /// All for one target, each after those that it comes after.
    pub entries: Vec<Entry>,
    pub setup: Option<String>,
    pub style: MergeStyle,
    /// It runs on every batch, and holds for the target by itself too.
    pub projects_check: Option<CheckCommand>,
    /// A commit on which that has passed.
    pub known_good: Option<String>,
}

#[derive(Clone)]
pub struct Entry {
    pub record: WorktreeRecord,
    pub message: String,
    /// Of the work as it was checked and reviewed.
    pub tree: String,
    pub own_check: Option<CheckCommand>,
    /// Those that it comes after and that have not landed, each with its label.
    pub awaits: Vec<(SessionId, String)>,
}

/// A task that is in neither list is to be tried again.
#[derive(Default)]
pub struct Tried {
    pub fates: Vec<(SessionId, Fate)>,
    /// Set if the batch was built and did not land, with the tasks that were in it.
    pub setback: Option<(Vec<SessionId>, Setback)>,
    pub known_good: Option<String>,
}

pub enum Setback {
    Failed(CheckRun),
    /// The project's check fails on the target by itself.
    TargetIsRed(CheckRun),
    /// For example by uncommitted work in the checkout.
    Stopped(Error),
}

/// A task whose work is captured.
struct Member<'a> {
    entry: &'a Entry,
    record: WorktreeRecord,
    work: Capture<'a>,
}

/// The commits of one try, each on the one before.
struct Chain<'a> {
    old: String,
    links: Vec<Link<'a>>,
    /// They did not fit on the target itself.
    rejected: Vec<(SessionId, Fate)>,
    /// They did not fit on an earlier link, which counts only if that one lands.
    displaced: Vec<(SessionId, Fate)>,
}

struct Link<'a> {
    member: &'a Member<'a>,
    built: Built,
    notes: Vec<Untrusted>,
}

impl Chain<'_> {
    fn tip(&self) -> &str {
        self.links.last().map_or(&self.old, |link| &link.built.commit)
    }

    fn ids(&self) -> Vec<SessionId> {
        self.links.iter().map(|link| link.member.record.id.clone()).collect()
    }
}

pub async fn run(context: &Context, batch: Batch, interest: Interest) -> Result<Tried> {
    let mut settled = Vec::new();
    let mut members = Vec::new();
    for entry in &batch.entries {
        match admit(context, &batch, entry).await {
            Ok(Admitted::Member(member)) => members.push(*member),
            Ok(Admitted::Settled(fate)) => settled.push((entry.record.id.clone(), fate)),
            Err(error) => settled.push((entry.record.id.clone(), returned(&error))),
        }
    }
    // The next try sees them as landed or gone, which matters to those that come after them.
    let Some(lead) = members.first().filter(|_| settled.is_empty()) else {
        return Ok(Tried { fates: settled, known_good: batch.known_good.clone(), ..Tried::default() });
    };
    let hooks = Hooks::of(&context.config, &lead.record.origin).await?;
    let mut run = Run {
        checker: Checker { context, interest: &interest },
        batch: &batch,
        lead: &lead.record,
        hooks: &hooks,
        builder: Builder::new(context, &lead.record, &hooks),
        known_good: batch.known_good.clone(),
    };
    let tried = run.land(&members).await;
    if let Err(error) = recovery::tidy_up(context, &lead.record).await {
        tracing::warn!(worktree = %lead.record.id, %error, "cannot tidy up after a batch");
    }
    tried.map(|tried| Tried { known_good: run.known_good, ..tried })
}

enum Admitted<'a> {
    Member(Box<Member<'a>>),
    Settled(Fate),
}

async fn admit<'a>(context: &'a Context, batch: &Batch, entry: &'a Entry) -> Result<Admitted<'a>> {
    let mut record = context.reload(&entry.record).await?;
    record.origin.setup.clone_from(&batch.setup);
    // First, because it finishes or undoes a step that a kill has cut short.
    recovery::tidy_up(context, &record).await?;
    if let Some(landed) = record.landed(&context.config).await?.filter(|landed| landed.work.tree == entry.tree) {
        return Ok(Admitted::Settled(Fate::Landed { commit: Some(landed.commit.clone()), note: None }));
    }
    let work = landing::capture_to_land(context, &record).await?;
    if work.tree != entry.tree {
        return Ok(Admitted::Settled(Fate::Changed));
    }
    Ok(Admitted::Member(Box::new(Member { entry, record, work })))
}

struct Run<'a> {
    checker: Checker<'a>,
    batch: &'a Batch,
    /// The intent is recorded under its name.
    lead: &'a WorktreeRecord,
    hooks: &'a Hooks<'a>,
    builder: Builder<'a>,
    known_good: Option<String>,
}

impl<'a> Run<'a> {
    async fn land(&mut self, members: &'a [Member<'a>]) -> Result<Tried> {
        for _ in 0..MAX_BUILDS {
            let chain = self.build(members).await?;
            if chain.links.is_empty() {
                return Ok(Tried { fates: chain.rejected, ..Tried::default() });
            }
            let setback = match self.check_and_move(&chain).await {
                Ok(Ok(Move::TargetMoved)) => continue,
                Ok(Ok(Move::Done(checkout))) => return Ok(self.report_landed(chain, checkout).await),
                Ok(Err(setback)) => setback,
                Err(error) => Setback::Stopped(error),
            };
            return Ok(Tried { setback: Some((chain.ids(), setback)), fates: chain.rejected, known_good: None });
        }
        Err(landing::kept_moving(self.lead))
    }

    async fn build(&mut self, members: &'a [Member<'a>]) -> Result<Chain<'a>> {
        let old = landing::target_tip(self.checker.context, self.lead).await?;
        let mut chain = Chain { old, links: Vec::new(), rejected: Vec::new(), displaced: Vec::new() };
        for member in members {
            let fate = match self.link(&chain, member).await {
                Ok(Ok(link)) => {
                    chain.links.push(link);
                    continue;
                }
                Ok(Err(fate)) => fate,
                Err(error) => returned(&error),
            };
            let has_landed = matches!(fate, Fate::Landed { .. });
            let list = if chain.links.is_empty() { &mut chain.rejected } else { &mut chain.displaced };
            list.push((member.record.id.clone(), fate));
            // As above, those that come after it must see that.
            if has_landed {
                break;
            }
        }
        Ok(chain)
    }

    /// Its commit on the chain's tip, or else why it has none.
    async fn link(&mut self, chain: &Chain<'a>, member: &'a Member<'a>) -> Result<Result<Link<'a>, Fate>> {
        let Member { entry, record, work } = member;
        let in_chain = chain.ids();
        if let Some((_, label)) = entry.awaits.iter().find(|(id, _)| !in_chain.contains(id)) {
            return Ok(Err(Fate::Returned(format!("it comes after {label}, which has not landed").into())));
        }
        let tip = chain.tip();
        let catch_up = catch_up(record, work, tip);
        let mut candidate = Candidate::new(self.checker.context, record, work, Some(entry.message.clone()));
        let merged = match candidate.try_merge(tip).await? {
            MergeResult::Clean(tree) => tree,
            MergeResult::Conflicts(files) => return Ok(Err(Fate::Conflict(Conflict { files, catch_up }))),
        };
        if work.changed_files(tip, &merged).await?.is_empty() {
            return Ok(Err(landed(None, &[format!("{} had all its work already", catch_up.target).into()])));
        }
        let built = match self.batch.style {
            MergeStyle::Squash => candidate.squash_onto(&mut self.builder, tip, &merged).await,
            MergeStyle::Merge => candidate.merge_onto(&mut self.builder, tip, &merged).await,
        };
        if let Some(objection) = self.builder.take_objection()
            && !self.builder.is_a_hook_broken(tip).await?
        {
            return Ok(Err(Fate::Failed(CheckRun { merged: Some(catch_up), ..objection })));
        }
        let built = built?;
        let mut notes = candidate.carry_submodules(tip, &built.commit).await?;
        notes.extend(
            work.left_out.iter().map(|path| format!("{path} is a repository of its own, and was left out").into()),
        );
        Ok(Ok(Link { member, built, notes }))
    }

    async fn check_and_move(&mut self, chain: &Chain<'a>) -> Result<Result<Move, Setback>> {
        let context = self.checker.context;
        let origin = &self.lead.origin;
        let ids: Vec<_> = chain.ids().iter().map(ToString::to_string).collect();
        let reason = format!("land {}: by lemon-omp", ids.join(" "));
        let step =
            Step { branch: origin.head_ref.clone(), old: chain.old.clone(), new: chain.tip().to_owned(), reason };
        // A check can be slow, so it is worth asking first whether the checkout would take the result.
        Target::find(&context.config, origin).await?.try_step(step.clone()).await?;
        if let Some(setback) = self.check(chain).await? {
            return Ok(Err(setback));
        }
        for Link { member, built, .. } in &chain.links {
            let landed = Some(Landed { commit: built.commit.clone(), work: built.work.clone() });
            context.save(&WorktreeRecord { landed, ..member.record.clone() }, None).await?;
        }
        // Found anew, since the user may have changed branches during the check.
        let target = Target::find(&context.config, origin).await?;
        landing::move_target(&mut self.builder, target, step, None).await.map(Ok)
    }

    async fn check(&mut self, chain: &Chain<'a>) -> Result<Option<Setback>> {
        let mut checks = Vec::from_iter(self.batch.projects_check.clone());
        for own in chain.links.iter().filter_map(|link| link.member.entry.own_check.as_ref()) {
            if !checks.contains(own) {
                checks.push(own.clone());
            }
        }
        let mut runs = self.checker.check(&mut self.builder, chain.tip(), &chain.old, &checks).await?;
        let is_projects = runs.len() == 1 && self.batch.projects_check.is_some();
        let Some(mut failed) = runs.pop().filter(|run| run.failure.is_some()) else {
            self.known_good = Some(chain.tip().to_owned());
            return Ok(None);
        };
        if let [Link { member, .. }] = chain.links[..] {
            if is_projects && let Some(run) = self.check_target(&chain.old, &checks[..1]).await? {
                return Ok(Some(Setback::TargetIsRed(run)));
            }
            failed.merged = Some(catch_up(&member.record, &member.work, &chain.old));
        }
        Ok(Some(Setback::Failed(failed)))
    }

    /// Before a task is blamed, and its worker paid for a repair. Returns the run if it failed.
    async fn check_target(&mut self, tip: &str, checks: &[CheckCommand]) -> Result<Option<CheckRun>> {
        if self.known_good.as_deref() == Some(tip) {
            return Ok(None);
        }
        let failed =
            self.checker.check(&mut self.builder, tip, tip, checks).await?.pop().filter(|run| run.failure.is_some());
        if failed.is_none() {
            self.known_good = Some(tip.to_owned());
        }
        Ok(failed)
    }

    async fn report_landed(&self, chain: Chain<'a>, updated_checkout: Option<String>) -> Tried {
        let origin = &self.lead.origin;
        let (tasks, commit) = (chain.links.len(), chain.tip());
        tracing::info!(tasks, checkout = origin.checkout, into = origin.target_name(), commit, "landed");
        let hook_note = match updated_checkout {
            Some(folder) => landing::run_post_hook(self.checker.context, self.hooks, PostHook::Merge(&folder)).await,
            None => None,
        };
        let mut fates = Vec::new();
        for Link { member, built, mut notes } in chain.links {
            notes.extend(hook_note.clone());
            fates.push((member.record.id.clone(), landed(Some(built.commit), &notes)));
        }
        fates.extend(chain.rejected);
        fates.extend(chain.displaced);
        Tried { fates, ..Tried::default() }
    }
}

fn landed(commit: Option<String>, notes: &[Untrusted]) -> Fate {
    let notes: Vec<&str> = notes.iter().map(|note| &**note).collect();
    Fate::Landed { commit, note: Untrusted::from(notes.join("; ")).unless_blank() }
}

pub fn returned(error: &Error) -> Fate {
    Fate::Returned(refusal::cause(error))
}
