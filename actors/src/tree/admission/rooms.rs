//! The free room at each workspace that queued tasks wait for. It is measured off the actor, since a disk can hang.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use crate::host::room::Room;

const FRESH_FOR: Duration = Duration::from_secs(1);
/// So long the whole queue waits for a measurement, to keep its order.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Rooms(HashMap<PathBuf, (Instant, Option<Room>)>);

#[derive(Debug)]
pub enum Measurement {
    Fresh(Room),
    /// From now on it counts as under way.
    Needed,
    UnderWay,
    Overdue,
}

impl Rooms {
    pub fn look_up(&mut self, workspace: &Path) -> Measurement {
        match self.0.get(workspace) {
            Some((taken, Some(room))) if taken.elapsed() < FRESH_FOR => Measurement::Fresh(*room),
            Some((asked, None)) if asked.elapsed() < PATIENCE => Measurement::UnderWay,
            Some((_, None)) => Measurement::Overdue,
            Some((_, Some(_))) | None => {
                self.0.insert(workspace.to_owned(), (Instant::now(), None));
                Measurement::Needed
            }
        }
    }

    pub fn record(&mut self, workspace: PathBuf, room: Room) {
        self.0.retain(|_, (at, room)| room.is_none() || at.elapsed() < FRESH_FOR);
        self.0.insert(workspace, (Instant::now(), Some(room)));
    }
}
