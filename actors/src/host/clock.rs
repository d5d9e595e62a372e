//! The one place that reads the time.

use std::time::{SystemTime, UNIX_EPOCH};

use lemon_omp_protocol::session::Now;

use crate::api::Millis;

pub fn now() -> Now {
    Now { instant: tokio::time::Instant::now().into_std(), unix_ms: unix_ms() }
}

pub fn unix_ms() -> Millis {
    millis(SystemTime::now())
}

pub fn millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}
