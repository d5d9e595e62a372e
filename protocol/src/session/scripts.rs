//! The session's jobs in the script process: the start hook, a prompt, and those that the bridge begins.
//!
//! A prompt's job holds the turn open, however often it runs omp's loop, so a wait ends only when the job has.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::messages::Outgoing;
use super::turn::Turn;
use super::{Effect, Session};
use crate::api::script::{JobStep, Manifest, Order, Point, SETTINGS_COMMAND, command_name};
use crate::api::{Data, Delivery, ExitReason, Offer, Prompt, TurnOutcome, Update};
use crate::omp::bridge::Directive;
use crate::text::Untrusted;

const MAX_JOBS: usize = 1024;
const PROMPT_POINTS: [Point; 5] = [Point::Prompt, Point::ParsePrompt, Point::RunCommand, Point::Run, Point::StopReason];

#[derive(Debug, Default)]
pub(super) struct Jobs {
    open: BTreeMap<String, Origin>,
    begun: u64,
}

#[derive(Debug, PartialEq)]
enum Origin {
    Start,
    Prompt,
    /// With the dialog that waits for the job's next step, unless the bridge is proceeding.
    Bridge(Option<String>),
}

/// How a script holds a turn.
#[derive(Debug)]
pub(super) enum Hold {
    /// The message waits for the start hook.
    Starting(Prompt),
    /// omp is idle. With the message as typed, until it has been run.
    Computing(Option<Prompt>),
    /// The job waits for omp's loop.
    Running,
}

#[derive(Serialize)]
struct Ran<'a> {
    outcome: TurnOutcome,
    text: &'a str,
    error: Option<&'a Untrusted>,
    calls: u64,
}

impl Session {
    pub(super) fn adopt(&mut self, manifest: Arc<Manifest>) {
        self.opening.manifest = manifest.clone();
        if let Err(problem) = self.check_scripts() {
            // To go on would be to go on without the operator's rules.
            self.end(ExitReason::Crashed, Some(problem.into()));
        } else {
            self.order(Directive::Adopt(manifest));
            self.tell_offer();
        }
    }

    fn tell_offer(&mut self) {
        let manifest = self.opening.manifest.clone();
        self.tell_client(|| {
            Update::Offer(Offer { commands: manifest.commands.clone(), renders: manifest.uses(&[Point::RenderEvent]) })
        });
    }

    pub(super) fn start_scripts(&mut self, missed_manifest: bool) {
        self.tell_offer();
        if missed_manifest {
            self.adopt(self.opening.manifest.clone());
        }
        if self.opening.manifest.uses(&[Point::OnSessionStart]) {
            self.begin_job(Origin::Start, Point::OnSessionStart, Data::of(&[(); 0]));
        }
    }

    fn begin_job(&mut self, origin: Origin, point: Point, arguments: Data) {
        self.jobs.begun += 1;
        let job = format!("s{}", self.jobs.begun);
        self.jobs.open.insert(job.clone(), origin);
        self.effects.push(Effect::Script(job, Order::Begin { point, arguments, subagent: None }));
    }

    fn job_of(&self, wanted: &Origin) -> Option<String> {
        self.jobs.open.iter().find(|(_, origin)| *origin == wanted).map(|(job, _)| job.clone())
    }

    pub(super) fn has_jobs(&self) -> bool {
        !self.jobs.open.is_empty()
    }

    /// Whether a message that begins a turn goes to something other than omp.
    pub(super) fn is_for_scripts(&self, message: &str) -> bool {
        let manifest = &self.opening.manifest;
        manifest.uses(&PROMPT_POINTS) || manifest.has_command_for(message) || self.job_of(&Origin::Start).is_some()
    }

    pub(super) fn hand_to_scripts(&mut self, message: Prompt) {
        if self.job_of(&Origin::Start).is_some() {
            self.hold(Some(Hold::Starting(message)));
        } else if command_name(&message) == Some(SETTINGS_COMMAND) {
            let settings = self.opening.manifest.settings.iter();
            let lines: Vec<_> =
                settings.map(|setting| format!("- {} = {}: {}", setting.name, setting.value, setting.doc)).collect();
            self.let_go(Ok(Data::of(&lines.join("\n"))));
        } else if self.is_for_scripts(&message) {
            self.begin_job(Origin::Prompt, Point::Prompt, Data::of(&[&message]));
            self.hold(Some(Hold::Computing(Some(message))));
        } else {
            self.hold(None);
            self.write_prompt(Outgoing { text: &message, delivery: Delivery::Prompt, sender: None, is_logged: true });
        }
    }

    fn hold(&mut self, hold: Option<Hold>) -> Option<Hold> {
        self.changed();
        self.keep_turn_alive();
        self.phase.turn_mut()?.replace_hold(hold)
    }

    /// A string is the answer.
    fn let_go(&mut self, outcome: Result<Data, Untrusted>) {
        self.hold(None);
        match outcome {
            Ok(value) => {
                value.read().into_iter().for_each(|text| self.record_answer(text));
                self.phase.turn_mut().into_iter().for_each(Turn::complete);
            }
            Err(error) => self.phase.turn_mut().into_iter().for_each(|turn| turn.fail(error.clone())),
        }
        self.go_on_if_quiet();
    }

    /// omp's loop has ended, and the prompt's job waits for that.
    pub(super) fn resume_prompt(&mut self, outcome: TurnOutcome, error: Option<Untrusted>) {
        self.hold(Some(Hold::Computing(None)));
        let text = self.phase.turn_mut().map(Turn::take_whole_answer).unwrap_or_default();
        let ran = Data::of(&Ran { outcome, text: &text, error: error.as_ref(), calls: self.meter.calls_of_prompt() });
        self.effects.extend(self.job_of(&Origin::Prompt).map(|job| Effect::Script(job, Order::Resume(Ok(ran)))));
    }

    pub(super) fn on_hook(&mut self, dialog: String, job: String, order: Order) {
        let is_open = self.jobs.open.contains_key(&job);
        match order {
            Order::Cancel => self.cancel_job(job),
            Order::Begin { .. } if self.jobs.open.len() >= MAX_JOBS => {
                self.fail_hook(dialog, "too many hooks are running")
            }
            Order::Begin { .. } if self.phase.is_stopping() || self.phase.is_closing() => {
                self.fail_hook(dialog, "the prompt was cancelled")
            }
            Order::Resume(_) if !is_open => self.fail_hook(dialog, "the script was stopped"),
            order => {
                self.jobs.open.insert(job.clone(), Origin::Bridge(Some(dialog)));
                self.effects.push(Effect::Script(job, order));
            }
        }
    }

    fn fail_hook(&mut self, dialog: String, why: &str) {
        self.answer_bridge(dialog, &JobStep::Done(Err(Untrusted::new(why))));
    }

    fn cancel_job(&mut self, job: String) {
        if let Some(origin) = self.jobs.open.remove(&job) {
            if let Origin::Bridge(Some(dialog)) = origin {
                self.fail_hook(dialog, "the prompt was cancelled");
            }
            self.effects.push(Effect::Script(job, Order::Cancel));
        }
    }

    pub(super) fn cancel_jobs(&mut self) {
        self.jobs.open.keys().cloned().collect::<Vec<_>>().into_iter().for_each(|job| self.cancel_job(job));
    }

    pub(super) fn on_step(&mut self, job: String, step: JobStep) {
        let Some(origin) = self.jobs.open.remove(&job) else { return };
        match (origin, step) {
            (Origin::Bridge(dialog), step) => {
                match &step {
                    JobStep::Proceed(_) => _ = self.jobs.open.insert(job, Origin::Bridge(None)),
                    JobStep::Done(Err(error)) => self.notice(&format!("A script failed: {error}")),
                    JobStep::Done(Ok(_)) => {}
                }
                dialog.into_iter().for_each(|dialog| self.answer_bridge(dialog, &step));
            }
            (Origin::Prompt, JobStep::Proceed(arguments)) => {
                self.jobs.open.insert(job, Origin::Prompt);
                let [text]: [String; 1] = arguments.read().unwrap_or_default();
                let before = self.hold(Some(Hold::Running));
                let is_logged = matches!(before, Some(Hold::Computing(Some(typed))) if *typed == text);
                self.write_prompt(Outgoing { text: &text, delivery: Delivery::FollowUp, sender: None, is_logged });
            }
            (Origin::Prompt, JobStep::Done(outcome)) => self.let_go(outcome),
            (Origin::Start, step) => {
                let held = self.phase.turn_mut().and_then(|turn| turn.replace_hold(None));
                match (held, step) {
                    (Some(_), JobStep::Done(Err(error))) => self.let_go(Err(error)),
                    (None, JobStep::Done(Err(error))) => self.notice(&format!("A script failed: {error}")),
                    (Some(Hold::Starting(message)), _) => self.hand_to_scripts(message),
                    _ => {}
                }
            }
        }
    }
}
