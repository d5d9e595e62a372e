//! The model's questions as elicitations. One that the person declines stays open.

use std::collections::BTreeMap;

use lemon_omp_client::{Client, stderr};
use lemon_omp_present::question::{form, read_form};
use lemon_omp_protocol::api::params::{AnswerQuestion, List};
use lemon_omp_protocol::api::{Limit, Question, QuestionId, Result, SessionId, Snapshot, failure};
use rmcp::{Peer, RoleServer};
use serde_json::json;
use tokio::sync::oneshot;

use crate::elicitation::elicit;

pub struct Questions {
    client: Client,
    peer: Peer<RoleServer>,
    /// Dropping a sender withdraws its elicitation.
    open: BTreeMap<SessionId, (QuestionId, oneshot::Sender<()>)>,
}

impl Questions {
    pub async fn with_open(client: Client, peer: Peer<RoleServer>) -> Self {
        let listed =
            client.call(List { include_ended: Some(false), limit: Some(Limit::MOST), ..List::default() }).await;
        let mut questions = Self { client, peer, open: BTreeMap::new() };
        match listed {
            Ok(list) => list.sessions.iter().for_each(|session| questions.follow(session)),
            Err(error) => stderr::log(format!("cannot look for open questions: {error}")),
        }
        questions
    }

    pub fn follow(&mut self, session: &Snapshot) {
        let Some(question) = &session.question else {
            self.open.remove(&session.id);
            return;
        };
        if self.open.get(&session.id).is_some_and(|(known, _)| *known == question.id) {
            return;
        }
        let (sender, withdrawn) = oneshot::channel();
        self.open.insert(session.id.clone(), (question.id.clone(), sender));
        let client = self.client.clone();
        let peer = self.peer.clone();
        let id = session.id.clone();
        let question = question.clone();
        tokio::spawn(async move {
            if let Err(error) = ask(&client, &peer, &id, &question, withdrawn).await {
                stderr::log(format!("the MCP client did not answer the question of {id}: {error}"));
            }
        });
    }
}

async fn ask(
    client: &Client,
    peer: &Peer<RoleServer>,
    session: &SessionId,
    question: &Question,
    withdrawn: oneshot::Receiver<()>,
) -> Result<()> {
    let Some(result) = elicit(peer, form(session, question), withdrawn).await? else { return Ok(()) };
    if let Some(answer) = read_form(session, question, &json!(result)).map_err(failure)? {
        client.call(AnswerQuestion { by: "the MCP client".parse().ok(), ..answer }).await?;
    }
    Ok(())
}
