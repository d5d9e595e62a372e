//! To an editor, a restart of the daemon is only a delay.

use lemon_omp_client::RETRY_PAUSE;
use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{Code, Error, Operation, Result, Status};

use crate::threads::ThreadHandle;

/// Whether it says that nothing was done, and that a later try may succeed.
pub fn is_delay(error: &Error) -> bool {
    matches!(error.code(), Some(Code::Restarting | Code::SessionNotReady))
}

/// Asks again while the daemon restarts, and until the session has its omp back, unless the caller has given up.
pub async fn call_when_ready<O: Operation + Clone>(
    handle: &ThreadHandle,
    params: O,
    has_given_up: impl Fn() -> bool,
) -> Result<O::Output> {
    let mut is_last_try = false;
    loop {
        let refusal = match handle.client.call(params.clone()).await {
            Err(error) if is_delay(&error) && !is_last_try && !has_given_up() => error,
            answer => return answer,
        };
        tokio::time::sleep(RETRY_PAUSE).await;
        // One that has its omp, and is still not ready, is stuck.
        is_last_try = refusal.code() == Some(Code::SessionNotReady) && has_omp(handle).await?;
    }
}

async fn has_omp(handle: &ThreadHandle) -> Result<bool> {
    let session = handle.client.call(Get { id: handle.session.clone() }).await?.session;
    Ok(!matches!(session.status, Status::Queued | Status::Starting))
}
