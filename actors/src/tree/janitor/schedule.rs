//! Which jobs may run: those that share no folder with an earlier one that has not finished.
//!
//! An earlier job counts while it waits too, so one that needs two folders is never starved by later ones.

use std::collections::HashSet;

/// Later jobs have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Default)]
pub struct Schedule {
    /// In order of arrival.
    claims: Vec<Claim>,
    issued: u64,
}

struct Claim {
    ticket: Ticket,
    folders: Vec<String>,
    has_started: bool,
}

impl Schedule {
    pub fn add(&mut self, folders: Vec<String>) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(self.issued);
        self.claims.push(Claim { ticket, folders, has_started: false });
        ticket
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.claims.retain(|claim| claim.ticket != ticket);
    }

    /// The jobs that may start now. Each is given once.
    pub fn start_ready(&mut self) -> Vec<Ticket> {
        let mut ready = Vec::new();
        let mut claimed = HashSet::new();
        for Claim { ticket, folders, has_started } in &mut self.claims {
            let is_free = !folders.iter().any(|folder| claimed.contains(folder));
            if is_free && !*has_started {
                *has_started = true;
                ready.push(*ticket);
            }
            claimed.extend(folders.iter());
        }
        ready
    }
}
