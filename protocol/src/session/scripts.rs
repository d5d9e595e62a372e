//! The session's jobs in the script process: the start hook, a prompt, and those that the bridge begins.
//!
//! A prompt's job holds the turn open, however often it runs omp's loop, so a wait ends only when the job has.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::messages::OutgoingPrompt;
use super::turn::{ScriptHold, Turn, TurnEnd};
use super::{Effect, Session};
use crate::api::script::{JobStep, Manifest, Order, Outcome, Point, SETTINGS_COMMAND, command_name};
use crate::api::{Data, Delivery, ExitReason, Offer, Prompt, TurnOutcome, Update};
use crate::omp::bridge::Directive;
use crate::text::Untrusted;

const MAX_JOBS: usize = 1024;
const PROMPT_POINTS: [Point; 5] = [Point::Prompt, Point::ParsePrompt, Point::RunCommand, Point::Run, Point::StopReason];
const NO_ARGUMENTS: [(); 0] = [];

#[derive(Debug, Default)]
pub(super) struct Jobs {
    open: BTreeMap<String, JobOrigin>,
    begun: u64,
}

#[derive(Debug, PartialEq)]
enum JobOrigin {
    Start,
    Prompt,
    /// With the dialog that waits for the job's next step, unless the bridge is proceeding.
    Bridge(Option<String>),
}

/// What a prompt's job is told of one run of omp's loop.
#[derive(Serialize)]
struct RunResult<'a> {
    outcome: TurnOutcome,
    text: &'a str,
    error: Option<&'a Untrusted>,
    calls: u64,
}

impl Session {
    pub(super) fn adopt(&mut self, manifest: Arc<Manifest>) {
        self.options.manifest = manifest.clone();
        if let Err(problem) = self.check_scripts() {
            // To go on would be to go on without the operator's rules.
            self.end(ExitReason::Crashed, Some(problem.into()));
        } else {
            // omp takes a provider only as it starts.
            self.tell_bridge(Directive::Adopt(Arc::new(manifest.without_provider())));
            self.tell_offer();
        }
    }

    fn tell_offer(&mut self) {
        let manifest = self.options.manifest.clone();
        self.tell_client(|| {
            Update::Offer(Offer { commands: manifest.commands.clone(), renders: manifest.uses(&[Point::RenderEvent]) })
        });
    }

    pub(super) fn start_scripts(&mut self, missed_manifest: bool) {
        self.tell_offer();
        if missed_manifest {
            self.adopt(self.options.manifest.clone());
        }
        if self.options.manifest.uses(&[Point::OnSessionStart]) {
            self.begin_job(JobOrigin::Start, Point::OnSessionStart, Data::of(&NO_ARGUMENTS));
        }
    }

    fn begin_job(&mut self, origin: JobOrigin, point: Point, arguments: Data) {
        self.jobs.begun += 1;
        let job = format!("s{}", self.jobs.begun);
        self.jobs.open.insert(job.clone(), origin);
        self.effects.push(Effect::Script(job, Order::Begin { point, arguments, subagent: None }));
    }

    fn job_of(&self, wanted: &JobOrigin) -> Option<String> {
        self.jobs.open.iter().find(|(_, origin)| *origin == wanted).map(|(job, _)| job.clone())
    }

    pub(super) fn has_jobs(&self) -> bool {
        !self.jobs.open.is_empty()
    }

    /// Whether a message that begins a turn goes to something other than omp.
    pub(super) fn is_for_scripts(&self, message: &str) -> bool {
        let manifest = &self.options.manifest;
        manifest.uses(&PROMPT_POINTS) || manifest.has_command_for(message) || self.job_of(&JobOrigin::Start).is_some()
    }

    pub(super) fn hand_to_scripts(&mut self, message: Prompt) {
        if self.job_of(&JobOrigin::Start).is_some() {
            self.hold(Some(ScriptHold::Starting(message)));
        } else if command_name(&message) == Some(SETTINGS_COMMAND) {
            let settings = self.options.manifest.settings.iter();
            let lines: Vec<_> =
                settings.map(|setting| format!("- {} = {}: {}", setting.name, setting.value, setting.doc)).collect();
            self.finish_prompt_job(Ok(Data::of(&lines.join("\n"))));
        } else if self.is_for_scripts(&message) {
            self.begin_job(JobOrigin::Prompt, Point::Prompt, Data::of(&[&message]));
            self.hold(Some(ScriptHold::Computing(Some(message))));
        } else {
            self.hold(None);
            self.write_prompt(OutgoingPrompt {
                text: &message,
                delivery: Delivery::Prompt,
                sender: None,
                is_logged: true,
            });
        }
    }

    fn hold(&mut self, hold: Option<ScriptHold>) {
        self.changed();
        self.keep_turn_alive();
        if let Some(turn) = self.phase.turn_mut() {
            turn.hold = hold;
        }
    }

    fn finish_prompt_job(&mut self, outcome: Outcome) {
        self.hold(None);
        // A string is the answer, and any other value is none.
        if let Ok(value) = &outcome
            && let Ok(text) = value.read()
        {
            self.record_answer(text);
        }
        if let Some(turn) = self.phase.turn_mut() {
            match outcome {
                Ok(_) => turn.complete(),
                Err(error) => turn.fail(error),
            }
        }
        self.go_on_if_quiet();
    }

    /// omp's loop has ended, and the prompt's job waits for that.
    pub(super) fn resume_prompt(&mut self, TurnEnd { outcome, error }: TurnEnd) {
        self.hold(Some(ScriptHold::Computing(None)));
        let text = self.phase.turn_mut().map(Turn::take_whole_answer).unwrap_or_default();
        let result = RunResult { outcome, text: &text, error: error.as_ref(), calls: self.meter.calls_of_prompt() };
        if let Some(job) = self.job_of(&JobOrigin::Prompt) {
            self.effects.push(Effect::Script(job, Order::Resume(Ok(Data::of(&result)))));
        }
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
                self.jobs.open.insert(job.clone(), JobOrigin::Bridge(Some(dialog)));
                self.effects.push(Effect::Script(job, order));
            }
        }
    }

    fn fail_hook(&mut self, dialog: String, why: &str) {
        self.answer_bridge(dialog, &JobStep::Done(Err(Untrusted::new(why))));
    }

    fn cancel_job(&mut self, job: String) {
        if let Some(origin) = self.jobs.open.remove(&job) {
            if let JobOrigin::Bridge(Some(dialog)) = origin {
                self.fail_hook(dialog, "the prompt was cancelled");
            }
            self.effects.push(Effect::Script(job, Order::Cancel));
        }
    }

    pub(super) fn cancel_jobs(&mut self) {
        let jobs: Vec<_> = self.jobs.open.keys().cloned().collect();
        for job in jobs {
            self.cancel_job(job);
        }
    }

    pub(super) fn on_step(&mut self, job: String, step: JobStep) {
        let Some(origin) = self.jobs.open.remove(&job) else { return };
        match (origin, step) {
            (JobOrigin::Bridge(dialog), step) => self.on_bridge_job_step(job, dialog, &step),
            (JobOrigin::Prompt, JobStep::Proceed(arguments)) => self.run_agent_loop(job, &arguments),
            (JobOrigin::Prompt, JobStep::Done(outcome)) => self.finish_prompt_job(outcome),
            (JobOrigin::Start, step) => self.on_start_job_step(step),
        }
    }

    fn on_bridge_job_step(&mut self, job: String, dialog: Option<String>, step: &JobStep) {
        match step {
            JobStep::Proceed(_) => {
                self.jobs.open.insert(job, JobOrigin::Bridge(None));
            }
            JobStep::Done(Err(error)) => self.notice(&format!("A script failed: {error}")),
            JobStep::Done(Ok(_)) => {}
        }
        if let Some(dialog) = dialog {
            self.answer_bridge(dialog, step);
        }
    }

    /// The prompt's job has reached the built-in behaviour. Its one argument is the text for the model.
    fn run_agent_loop(&mut self, job: String, arguments: &Data) {
        self.jobs.open.insert(job, JobOrigin::Prompt);
        let [text]: [String; 1] = arguments.read().unwrap_or_default();
        let hold = self.phase.turn().and_then(|turn| turn.hold.as_ref());
        let is_logged = matches!(hold, Some(ScriptHold::Computing(Some(typed))) if **typed == text);
        self.hold(Some(ScriptHold::Running));
        self.write_prompt(OutgoingPrompt { text: &text, delivery: Delivery::FollowUp, sender: None, is_logged });
    }

    fn on_start_job_step(&mut self, step: JobStep) {
        let hold = self.phase.turn_mut().and_then(|turn| turn.hold.take());
        match (hold, step) {
            (Some(_), JobStep::Done(Err(error))) => self.finish_prompt_job(Err(error)),
            (None, JobStep::Done(Err(error))) => self.notice(&format!("A script failed: {error}")),
            (Some(ScriptHold::Starting(message)), _) => self.hand_to_scripts(message),
            _ => {}
        }
    }
}
