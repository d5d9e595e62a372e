//! How far a shutdown has come. Only the root moves it on.

use tokio::sync::watch;

use super::actor::until;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Stage {
    #[default]
    Running,
    /// Nothing more is admitted.
    Draining,
    /// The sessions are parked, and not left to finish their turns.
    Parking,
    /// The work that is under way is to end too.
    Stopping,
    /// Every grace is to be skipped.
    Hurried,
}

#[derive(Clone)]
pub struct Lifecycle(watch::Receiver<Stage>);

impl Lifecycle {
    pub fn of(stage: &watch::Sender<Stage>) -> Self {
        Self(stage.subscribe())
    }

    pub fn is_draining(&self) -> bool {
        *self.0.borrow() >= Stage::Draining
    }

    pub fn is_parking(&self) -> bool {
        *self.0.borrow() >= Stage::Parking
    }

    pub fn is_stopping(&self) -> bool {
        *self.0.borrow() >= Stage::Stopping
    }

    pub async fn until_draining(&self) {
        self.until(Stage::Draining).await;
    }

    pub async fn until_stopping(&self) {
        self.until(Stage::Stopping).await;
    }

    pub async fn until_hurried(&self) {
        self.until(Stage::Hurried).await;
    }

    async fn until(&self, wanted: Stage) {
        until(self.0.clone(), |stage| *stage >= wanted).await;
    }
}
