//! Which tool call an approval dialog is about.
//!
//! omp's dialog does not say. The bridge announces each call and waits; we release one announcement at a time, so
//! omp's next dialog is about that one.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Deadline, Session};
use crate::omp::bridge::Announcement;

/// Well below the 30 s after which omp stops waiting for the bridge.
const DIALOG_DELAY: Duration = Duration::from_secs(10);
const MAX_ANNOUNCED: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Announcements {
    /// Only the first has been released.
    waiting: VecDeque<AnnouncedCall>,
    /// An announced dialog did not come. Until the turn ends, none can be matched for sure.
    cannot_match_dialogs: bool,
}

#[derive(Debug)]
struct AnnouncedCall {
    /// The bridge's own dialog, whose answer releases it.
    dialog: String,
    call: Announcement,
}

impl Session {
    pub(super) fn on_announcement(&mut self, dialog: String, call: Announcement) {
        if self.announcements.waiting.len() >= MAX_ANNOUNCED {
            self.stop_matching_dialogs();
        }
        if self.announcements.cannot_match_dialogs {
            self.dismiss(dialog);
            return;
        }
        self.announcements.waiting.push_back(AnnouncedCall { dialog, call });
        if self.announcements.waiting.len() == 1 {
            self.release_next_announcement();
        }
    }

    /// The call that omp's dialog for this tool is about, if that is known.
    pub(super) fn take_announced_call(&mut self, tool: &str) -> Option<Announcement> {
        let announced = self.announcements.waiting.pop_front_if(|first| first.call.tool == tool)?;
        self.release_next_announcement();
        Some(announced.call)
    }

    fn release_next_announcement(&mut self) {
        self.clear_deadline(Deadline::Dialog);
        if let Some(next) = self.announcements.waiting.front() {
            self.dismiss(next.dialog.clone());
            self.set_deadline(Deadline::Dialog, DIALOG_DELAY);
        }
    }

    pub(super) fn stop_matching_dialogs(&mut self) {
        self.announcements.cannot_match_dialogs = true;
        let waiting = std::mem::take(&mut self.announcements.waiting);
        for unreleased in waiting.into_iter().skip(1) {
            self.dismiss(unreleased.dialog);
        }
    }

    pub(super) fn resume_matching_dialogs(&mut self) {
        self.announcements.cannot_match_dialogs = false;
    }
}
