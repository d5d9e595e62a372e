//! What each event does in each phase. Every pair is here, the ignored ones too.

use std::sync::Arc;

use super::phase::Phase::{Booting, Closing, Idle, Stopping, Turn};
use super::{Command, Deadline, Session, Ticket};
use crate::api::script::{JobStep, Manifest};
use crate::api::{Error, ExitReason, Park, Update};
use crate::omp::Frame;
use crate::omp::bridge::{Directive, FromBridge};

pub(super) enum PhaseEvent {
    Omp(Frame),
    Caller(Ticket, Command),
    CallerLeft(Ticket),
    Scripts(Arc<Manifest>),
    Job(String, JobStep),
    Park(Park),
    Due(Deadline),
    InputClosed,
    OutputEnded,
}

impl Session {
    pub(super) fn on_event(&mut self, event: PhaseEvent) {
        use PhaseEvent::*;

        match (&mut self.phase, event) {
            (Booting { is_ready: is_ready @ false, .. }, Omp(Frame::Ready(ready))) => {
                *is_ready = true;
                self.shake_hands(&ready);
            }
            (_, Omp(Frame::Ready(_))) => {}

            // omp also starts by itself, when background work delivers a result.
            (Idle | Turn(_) | Stopping(..), Omp(Frame::AgentStart)) => self.on_agent_start(),
            (Booting { .. } | Closing(_), Omp(Frame::AgentStart)) => {}
            (Turn(_) | Stopping(..) | Closing(_), Omp(Frame::Delta(stream, text))) => self.on_delta(stream, text),
            (Booting { .. } | Idle, Omp(Frame::Delta(..))) => {}
            (Turn(_) | Closing(_), Omp(Frame::RetryEnd | Frame::Compacting(false))) => {
                self.on_retry_or_compaction_end()
            }
            (Turn(_) | Closing(_), Omp(Frame::PromptResult(result))) => self.on_prompt_result(result),
            (Turn(_) | Closing(_), Omp(Frame::SessionSettled)) => self.on_settled(),
            (
                Booting { .. } | Idle | Stopping(..),
                Omp(Frame::RetryEnd | Frame::Compacting(false) | Frame::PromptResult(_) | Frame::SessionSettled),
            ) => {}

            // Replies, money, background work and dialogs count whenever they come.
            (_, Omp(Frame::Response(response))) => self.on_response(*response),
            (_, Omp(Frame::AgentEnd(end))) => self.on_agent_end(end.is_terminal != Some(false)),
            (_, Omp(Frame::TurnStart)) => self.on_model_call_start(),
            (_, Omp(Frame::MessageEnd(message))) => self.on_message(*message),
            (_, Omp(Frame::ToolStart(call) | Frame::Bridge(_, FromBridge::ToolStart(call)))) => {
                self.on_tool_start(*call)
            }
            (_, Omp(Frame::ToolEnd(call) | Frame::Bridge(_, FromBridge::ToolEnd(call)))) => self.on_tool_end(*call),
            (_, Omp(Frame::RetryStart(retry))) => self.on_retry(&retry),
            (_, Omp(Frame::Compacting(true))) => self.on_compaction(),
            (_, Omp(Frame::Dialog(dialog))) => self.on_dialog(dialog),
            (_, Omp(Frame::ModelChanged)) => self.refresh(),
            (_, Omp(Frame::ThinkingChanged(change))) => self.on_thinking_changed(change),
            (_, Omp(Frame::CommandOutput(output))) => self.record_answer(output.text),
            (_, Omp(Frame::SubagentLifecycle(event))) => self.on_lifecycle(*event),
            (_, Omp(Frame::SubagentProgress(report))) => self.on_progress(*report),
            (Booting { .. }, Omp(Frame::Bridge(_, FromBridge::Hello(hello)))) => self.omp.set_bridge(hello),
            (_, Omp(Frame::Bridge(_, FromBridge::Hello(_)))) => {}
            (_, Omp(Frame::Bridge(_, FromBridge::Call(call)))) => self.count_call(*call),
            (_, Omp(Frame::Bridge(dialog, FromBridge::Announcement(call)))) => self.on_announcement(dialog, *call),
            (_, Omp(Frame::Bridge(dialog, FromBridge::Gate { subagent, compaction: false, results_due }))) => {
                self.on_gate(dialog, subagent, results_due)
            }
            (_, Omp(Frame::Bridge(dialog, FromBridge::Gate { subagent, compaction: true, .. }))) => {
                self.on_compaction_gate(dialog, subagent)
            }
            (_, Omp(Frame::Bridge(dialog, FromBridge::Questions(asked)))) => self.on_questions(dialog, asked),
            (_, Omp(Frame::Bridge(dialog, FromBridge::Listening {}))) => self.on_listening(dialog),
            (_, Omp(Frame::Bridge(_, FromBridge::Done(number, outcome)))) => self.on_directive_done(number, outcome),
            (_, Omp(Frame::Bridge(dialog, FromBridge::Hook(job, order)))) => self.on_hook(dialog, job, order),
            (_, Omp(Frame::Bridge(_, FromBridge::Progress(tool)))) => self.tell_client(|| Update::Tool(*tool)),
            (_, Omp(Frame::Bridge(_, FromBridge::Change(change)))) => self.tell_client(|| Update::Diff(*change)),

            (_, Caller(ticket, Command::ShowApproval(id))) => self.show_approval(ticket, &id),
            (_, Caller(ticket, Command::Decide(id, decision, by))) => self.decide(ticket, &id, decision, by),
            (Closing(_), Caller(ticket, _)) => self.callers.answer(ticket, Err(Error::not_running(&self.snapshot.id))),
            (_, Caller(ticket, Command::AdmitRequest(request, agent))) => self.admit_request(ticket, request, agent),
            (Booting { .. }, Caller(ticket, _)) => self.refuse_as_starting(ticket),
            // Until omp has taken the first prompt, the start may still fail.
            (_, Caller(ticket, Command::Send(..) | Command::Cancel)) if !self.has_started => {
                self.refuse_as_starting(ticket)
            }
            (Idle | Turn(_) | Stopping(..), Caller(ticket, Command::Send(message, mode))) => {
                self.on_send(ticket, message, mode)
            }
            (Idle, Caller(ticket, Command::Cancel)) => self.refuse_cancel(ticket),
            (Turn(_) | Stopping(..), Caller(ticket, Command::Cancel)) => self.cancel(ticket),
            (_, Caller(ticket, Command::Configure(model, thinking))) => self.configure(ticket, model, thinking),
            (_, Caller(ticket, Command::LocateSubagent(child))) => self.locate_subagent(ticket, &child),
            (_, Caller(ticket, Command::Answer(answer))) => self.on_person_answer(ticket, answer),
            (_, Caller(ticket, Command::Rename(title))) => self.rename(ticket, &title),
            (_, Caller(ticket, Command::Say(text))) => self.say(ticket, text),
            (_, Caller(ticket, Command::SetMode(mode))) => self.direct(ticket, Directive::SetMode(mode)),
            (_, Caller(ticket, Command::Direct(directive))) => self.direct(ticket, *directive),
            (_, Caller(ticket, Command::AskClient(method, params))) => self.ask_client(ticket, method, params),
            (_, Caller(ticket, Command::ClientAnswer(request, outcome))) => {
                self.on_client_answer(ticket, request, outcome)
            }
            (_, Caller(ticket, Command::AskPerson(call))) => self.ask_person(ticket, *call),
            (_, Caller(ticket, Command::AskForHost(host))) => self.ask_for_host(ticket, &host),
            (_, CallerLeft(ticket)) => self.withdraw_requests_of(ticket),

            (Booting { missed_manifest, .. }, Scripts(manifest)) => {
                *missed_manifest = true;
                self.options.manifest = manifest;
            }
            (Idle | Turn(_) | Stopping(..), Scripts(manifest)) => self.adopt(manifest),
            (Booting { .. } | Idle | Turn(_) | Stopping(..), Job(job, step)) => self.on_step(job, step),
            (Closing(_), Scripts(_) | Job(..)) => {}

            (Booting { .. } | Idle | Turn(_) | Stopping(..), Park(park)) => self.on_park(park),
            (Closing(_), Park(..)) => {}

            (Booting { .. }, Due(Deadline::Startup)) => self.end(ExitReason::StartupTimeout, None),
            (Idle, Due(Deadline::Idle)) => self.end(ExitReason::IdleTimeout, None),
            (Idle | Turn(_), Due(Deadline::Probe)) => self.probe(),
            (Idle | Turn(_), Due(Deadline::Unresponsive)) => self.give_up_on_omp(),
            (Turn(_), Due(Deadline::Settle)) => self.ask_whether_settled(),
            (Turn(_), Due(Deadline::Stall)) => self.on_stall(),
            (Turn(_), Due(Deadline::WindDown)) => self.begin_stop(),
            (Stopping(..), Due(Deadline::JobsDead)) => self.finish_stop(),
            (Stopping(..), Due(Deadline::Stop)) => self.give_up_on_stop(),
            (_, Due(Deadline::Approval)) => self.expire_approvals(),
            (_, Due(Deadline::Question)) => self.questions.note_overdue(),
            (_, Due(Deadline::Dialog)) => self.stop_matching_dialogs(),
            (_, Due(Deadline::TimeUp)) => self.on_time_up(),
            (_, Due(Deadline::Publish)) => self.changed(),
            // Each belongs to a phase that is over.
            (
                _,
                Due(
                    Deadline::Startup
                    | Deadline::Idle
                    | Deadline::Probe
                    | Deadline::Unresponsive
                    | Deadline::Settle
                    | Deadline::Stall
                    | Deadline::WindDown
                    | Deadline::JobsDead
                    | Deadline::Stop,
                ),
            ) => {}

            (_, InputClosed) => self.begin_closing(),
            (_, OutputEnded) => {
                self.begin_closing();
                if self.parking.is_leaving() {
                    self.hand_over();
                }
                self.report_all_not_sent("the session ended");
                self.give_up_on_callers(None);
            }
        }
    }

    fn refuse_as_starting(&mut self, ticket: Ticket) {
        self.callers.answer(ticket, Err(Error::not_ready(&self.snapshot.id, "is still starting")));
    }
}
