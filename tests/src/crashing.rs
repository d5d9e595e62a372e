//! Crashes of an embedded supervisor's actors.

use lemon_omp_actors::Supervisor;
use lemon_omp_actors::api::SessionId;

/// Returns once that actor is dead, which may be before its restart.
pub async fn crash(supervisor: &Supervisor, name: &str) {
    let children = supervisor.children().await;
    children.iter().find(|child| child.name == name).expect("a running actor").terminate().await;
}

/// The same for a session's `invocation` or `driver`. Returns whether it had one.
pub async fn crash_in_session(supervisor: &Supervisor, name: &str, session: &SessionId) -> bool {
    let children = supervisor.children().await;
    let Some(child) = children.iter().find(|child| child.name == name && child.session.as_ref() == Some(session))
    else {
        return false;
    };
    child.terminate().await;
    true
}
