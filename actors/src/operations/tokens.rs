//! The tokens that let callers in from the network.

use super::Caller;
use crate::api::params::{CreateToken, ListTokens, RevokeToken};
use crate::api::results::{NewToken, Revoked, Token, TokenList};
use crate::api::{Class, Code, Result, Scope};
use crate::{clock, ids, ledger};

pub async fn create_token(caller: &Caller, params: CreateToken) -> Result<NewToken> {
    let CreateToken { name, scopes, owner, min_approval_mode } = params;
    let scopes = scopes.unwrap_or(vec![Scope::Read, Scope::Write, Scope::Approvals]);
    if let Some(lacking) = scopes.iter().find(|scope| !caller.scopes.contains(scope)) {
        return Err(Class::Forbidden.error(format!("a caller without the scope {lacking} cannot hand it out")));
    }
    if owner.is_some() && scopes.contains(&Scope::Admin) {
        return Err(Code::InvalidParams.error("an owner's token cannot have the scope admin").field("scopes"));
    }
    let about = Token {
        name,
        scopes,
        owner,
        min_approval_mode: min_approval_mode.max(caller.floor()),
        created_at: clock::unix_ms(),
    };
    let token = ids::named("lomp", 32)?.to_string();
    let (digest, stored) = (ids::digest(&token), about.clone());
    match ledger::run(&caller.tree, move |store| store.save_token(&digest, &stored)).await? {
        true => {
            caller.tree.spend.send_modify(|spend| spend.add_token(&about));
            Ok(NewToken { token, about })
        }
        false => Err(Code::NameTaken
            .error(format!("there is already a token named {}", about.name))
            .hint("revoke it, or choose another name")),
    }
}

pub async fn tokens(caller: &Caller, _: ListTokens) -> Result<TokenList> {
    Ok(TokenList { tokens: ledger::run(&caller.tree, |store| store.tokens()).await? })
}

pub async fn revoke_token(caller: &Caller, params: RevokeToken) -> Result<Revoked> {
    let (tree, name) = (caller.tree.clone(), params.name.clone());
    // Within the query, so that connections are dropped even if this caller has left by then.
    let revoke =
        move |store: &mut ledger::Store| store.delete_token(&name).inspect(|_| tree.revocations.send_replace(()));
    match ledger::run(&caller.tree, revoke).await? {
        true => Ok(Revoked { revoked: params.name }),
        false => Err(Code::NotFound
            .error(format!("there is no token named {}", params.name))
            .hint("`lemon-omp token list` lists them")),
    }
}
