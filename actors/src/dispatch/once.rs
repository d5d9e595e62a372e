//! Idempotency keys: a caller that lost its answer can ask again without the work being done twice.

use std::time::Duration;

use super::Caller;
use crate::api::{Code, Name, Operation, Result};
use crate::ledger::{self, Claim};
use crate::{clock, ids};

const POLL: Duration = Duration::from_millis(50);

/// The key is stored before the work begins, and the work goes on if its caller leaves.
pub async fn once<O, F>(
    caller: &Caller,
    key: Option<Name>,
    params: O,
    work: impl FnOnce(Caller, O) -> F + Send + 'static,
) -> Result<O::Output>
where
    O: Operation<Output: 'static> + 'static,
    F: Future<Output = Result<O::Output>> + Send + 'static,
{
    let Some(key) = key else { return work(caller.clone(), params).await };
    let encoded =
        serde_json::to_string(&(O::SPEC.method, &params)).map_err(|error| Code::RequestFailed.error(error))?;
    let mine = Claim {
        owner: caller.view.owner().key().map(ToString::to_string).unwrap_or_default(),
        key: key.to_string(),
        request: ids::digest(&encoded),
        claim: ids::named(&caller.tree.life, 8)?.to_string(),
        answer: None,
    };
    let unknown = || {
        Code::OutcomeUnknown
            .error("the first request with this key was cut short (outcome unknown)")
            .hint("check `lemon-omp list --all`")
    };
    let caller = caller.clone();
    let claim_and_work = async move {
        let tree = caller.tree.clone();
        loop {
            let wanted = mine.clone();
            match ledger::run(&tree, move |store| store.claim_key(&wanted, clock::unix_ms())).await? {
                held if held.claim == mine.claim => break,
                held if held.request != mine.request => {
                    return Err(Code::InvalidParams
                        .error("this idempotency key was used for another request")
                        .field("idempotencyKey"));
                }
                Claim { answer: Some(answer), .. } => {
                    return serde_json::from_str(&answer).unwrap_or_else(|_| Err(unknown()));
                }
                held if held.claim.starts_with(&*tree.life) => tokio::time::sleep(POLL).await,
                _ => return Err(unknown()),
            }
        }
        let result = work(caller, params).await;
        // A plain refusal did no work, so the key may be tried again.
        let is_final = result.as_ref().map_or_else(|error| error.details.retry_safe == Some(false), |_| true);
        let settled = Claim { answer: serde_json::to_string(&result).ok().filter(|_| is_final), ..mine };
        let _ = ledger::run(&tree, move |store| store.settle_key(&settled)).await;
        result
    };
    tokio::spawn(claim_and_work).await.unwrap_or_else(|_| Err(unknown()))
}
