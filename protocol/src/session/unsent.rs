//! Saying that a message did not get to the model. The log gets all of its text, of which there may be no other copy.

use super::Session;
use crate::api::{Delivery, Entry, Snapshot, Update, WaitingMessage, limits};
use crate::text::Untrusted;

const NOT_SENT: &str = "not sent, because the session ended";
const PROBABLY_NOT_SENT: &str = "probably not sent (outcome unknown), because the session ended";

pub(super) struct UnsentMessage {
    pub delivery: Delivery,
    pub text: Untrusted,
}

impl UnsentMessage {
    pub fn new(delivery: Delivery, text: &str) -> Self {
        Self { delivery, text: Untrusted::new(text) }
    }

    fn notice(&self, fate: &str) -> Untrusted {
        format!("{} {fate}: {}", name_of(self.delivery), self.text).into()
    }

    fn short_notice(&self, fate: &str) -> Untrusted {
        format!("{} {fate}: {}", name_of(self.delivery), self.text.line(limits::ACTIVITY)).into()
    }
}

impl Session {
    /// All that the turn still holds.
    pub(super) fn report_all_not_sent(&mut self, because: &str) {
        let Some(turn) = self.phase.turn_mut() else { return };
        let mut unsent = Vec::new();
        // A command of a script was never meant for the model.
        if let Some(message) = turn.take_message_from_script()
            && !self.options.manifest.has_command_for(&message)
        {
            unsent.push(UnsentMessage::new(Delivery::Prompt, &message));
        }
        unsent.extend(turn.outbox.take_all_written());
        unsent.extend(turn.outbox.take_all_follow_ups());
        self.report_not_sent(unsent, because);
    }

    pub(super) fn report_not_sent(&mut self, unsent: Vec<UnsentMessage>, because: &str) {
        let fate = format!("not sent, because {because}");
        for message in unsent {
            self.snapshot.add_notice(&message.short_notice(&fate));
            let text = message.notice(&fate);
            self.tell_client(|| Update::Notice(text.clone()));
            self.log(Entry::Notice { text });
            self.changed();
        }
    }

    /// After a crash only the snapshot says what was waiting, and it holds just the start of a long message.
    pub(super) fn log_if_long(&mut self, message: &str, delivery: Delivery) {
        let is_cut_in_snapshot = message.chars().nth(limits::WAITING_MESSAGE).is_some();
        if is_cut_in_snapshot {
            let text = format!("{} waits for the model: {message}", name_of(delivery)).into();
            self.log(Entry::Notice { text });
        }
    }
}

/// For the last snapshot, which has waiting messages only if the session crashed before it could report them.
pub(super) fn report_waiting_messages(snapshot: &mut Snapshot) -> Vec<Entry> {
    let mut entries = Vec::new();
    for WaitingMessage { delivery, text } in std::mem::take(&mut snapshot.waiting_messages) {
        let fate = if delivery == Delivery::FollowUp { NOT_SENT } else { PROBABLY_NOT_SENT };
        let message = UnsentMessage { delivery, text };
        snapshot.add_notice(&message.short_notice(fate));
        entries.push(Entry::Notice { text: message.notice(fate) });
    }
    entries
}

/// Keeps a message of a session that ended before omp had it.
pub fn unsent_message(delivery: Delivery, message: &str, may_have_been_sent: bool) -> Entry {
    let fate = if may_have_been_sent { PROBABLY_NOT_SENT } else { NOT_SENT };
    Entry::Notice { text: UnsentMessage::new(delivery, message).notice(fate) }
}

fn name_of(delivery: Delivery) -> &'static str {
    match delivery {
        Delivery::Prompt => "Prompt",
        Delivery::Steer => "Steer",
        Delivery::FollowUp => "Follow-up",
        Delivery::Redirect => "Redirect",
    }
}
