//! Idempotency keys: a caller that lost its answer can ask again without the work being done twice.

use lemon_omp_protocol::stored::{self, SavedReply};

use super::Caller;
use crate::api::{Code, Error, Name, Operation, Remedy, Result};
use crate::host::{clock, ids};
use crate::tree::ledger::{Claim, Ledger};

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
        claim: ids::named(&caller.services.instance, 8)?.to_string(),
        answer: None,
    };
    let caller = caller.clone();
    let claim_and_work = async move {
        let services = caller.services.clone();
        let ledger = &services.ledger;
        let mut unsaved = services.keys.lock(&mine).await;
        if let Some(earlier) = &*unsaved
            && let Err(failure) = settle(ledger, earlier.clone()).await
        {
            return if earlier.answer.is_some() { repeat::<O>(earlier, &mine) } else { Err(failure) };
        }

        // A claim that fails may have been stored all the same, and must then be taken back.
        *unsaved = Some(mine.clone());
        let held = claim(ledger, mine.clone()).await?;
        *unsaved = None;
        if held.claim != mine.claim {
            return repeat::<O>(&held, &mine);
        }

        let result = work(caller, params).await;
        // A plain refusal did no work, so the key may be tried again.
        let is_final = result.as_ref().map_or_else(|error| error.details.retry_safe == Some(false), |_| true);
        let answer = SavedReply::<O>(result);
        let settled = Claim { answer: stored::write(&answer).ok().filter(|_| is_final), ..mine };
        if settle(ledger, settled.clone()).await.is_err() {
            *unsaved = Some(settled);
        }
        answer.0
    };
    tokio::spawn(claim_and_work).await.unwrap_or_else(|_| Err(cut_short()))
}

async fn claim(ledger: &Ledger, wanted: Claim) -> Result<Claim> {
    ledger.run(move |store| store.claim_key(&wanted, clock::unix_ms())).await
}

async fn settle(ledger: &Ledger, settled: Claim) -> Result<()> {
    ledger.run(move |store| store.settle_key(&settled)).await
}

/// The answer to a request whose key an earlier one has used.
fn repeat<O: Operation>(earlier: &Claim, again: &Claim) -> Result<O::Output> {
    if earlier.request != again.request {
        let refusal = Code::InvalidParams.error("this idempotency key was used for another request");
        return Err(refusal.field("idempotencyKey"));
    }
    let answer = earlier.answer.as_deref().ok_or_else(cut_short)?;
    match stored::read::<SavedReply<O>>(answer.as_bytes()) {
        Ok(SavedReply(result)) => result,
        // The key stays taken, so that the work is not done again.
        Err(error) => {
            tracing::error!(%error, "the stored answer of an idempotency key cannot be read");
            Err(cut_short())
        }
    }
}

fn cut_short() -> Error {
    Code::OutcomeUnknown
        .error("the first request with this key was cut short (outcome unknown)")
        .remedy(Remedy::CheckSessions)
}
