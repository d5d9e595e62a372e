//! The permanent children, and the one rule for their restarts.

use std::collections::VecDeque;
use std::time::Duration;

use ractor::{ActorCell, ActorId};
use tokio::time::Instant;

use super::{Child, cause_of};
use crate::host::measures;
use crate::tree::actor::Part;

const MAX_RESTARTS: usize = 5;
const RESTART_WINDOW: Duration = Duration::from_secs(60);

pub struct Parts {
    root: ActorCell,
    /// In the order of their start.
    slots: Vec<Slot>,
    restarts: VecDeque<Instant>,
}

struct Slot {
    part: Part,
    running: Option<ActorCell>,
}

impl Parts {
    pub async fn start(root: ActorCell, parts: Vec<Part>) -> Result<Self, String> {
        let mut started = Self { root, slots: Vec::new(), restarts: VecDeque::new() };
        for part in parts {
            started.insert(started.slots.len(), part).await?;
        }
        Ok(started)
    }

    pub async fn insert(&mut self, place: usize, part: Part) -> Result<(), String> {
        let running = part.start(self.root.clone()).await.map_err(cause_of)?;
        self.slots.insert(place, Slot { part, running: Some(running) });
        Ok(())
    }

    /// Fails once the root should give up. Past that the part is still restarted for a while, because the sessions
    /// need it to end well.
    pub async fn restart(&mut self, dead: ActorId, cause: &str) -> Result<(), String> {
        let is_dead = |slot: &&mut Slot| slot.running.as_ref().is_some_and(|cell| cell.get_id() == dead);
        let Some(slot) = self.slots.iter_mut().find(is_dead) else { return Ok(()) };
        slot.running = None;
        tracing::error!(part = slot.part.name, cause, "an actor crashed; restarting it");
        metrics::counter!(measures::RESTARTS, "actor" => slot.part.name).increment(1);

        self.restarts.retain(|at| at.elapsed() < RESTART_WINDOW);
        self.restarts.push_back(Instant::now());
        if self.restarts.len() <= 2 * MAX_RESTARTS {
            slot.running = Some(slot.part.start(self.root.clone()).await.map_err(cause_of)?);
        }
        if self.restarts.len() > MAX_RESTARTS {
            return Err(format!("more than {MAX_RESTARTS} crashes in {} s", RESTART_WINDOW.as_secs()));
        }
        Ok(())
    }

    /// One after the other, the last started first.
    pub fn finish_all(&self) -> impl Future<Output = ()> + use<> {
        let steps: Vec<_> = self.slots.iter().rev().filter_map(|slot| slot.part.finish()).collect();
        async move {
            for step in steps {
                step.await;
            }
        }
    }

    pub fn children(&self) -> impl Iterator<Item = Child> {
        let child = |slot: &Slot| Some(Child { name: slot.part.name, session: None, cell: slot.running.clone()? });
        self.slots.iter().filter_map(child)
    }
}
