//! The tokens that let callers in from the network.

use super::Caller;
use crate::api::params::{CreateToken, ListTokens, RevokeToken};
use crate::api::results::{NewToken, Revoked, Token, TokenList};
use crate::api::{Class, Code, Remedy, Result, Scope};
use crate::host::{clock, ids};
use crate::tree::ledger::Store;

/// `omp.tokens.create`
pub async fn create_token(caller: &Caller, params: CreateToken) -> Result<NewToken> {
    let CreateToken { name, scopes, owner, min_approval_mode, folders, lifetime_ms } = params;
    let scopes = scopes.unwrap_or(vec![Scope::Read, Scope::Write, Scope::Approvals]);
    if let Some(lacking) = scopes.iter().find(|scope| !caller.scopes.contains(scope)) {
        return Err(Class::Forbidden.error(format!("a caller without the scope {lacking} cannot hand it out")));
    }
    if owner.is_some()
        && let Some(scope) = [Scope::Admin, Scope::Publish].into_iter().find(|scope| scopes.contains(scope))
    {
        return Err(Code::InvalidParams
            .error(format!("an owner's token cannot have the scope {scope}"))
            .field("scopes"));
    }
    let about = Token {
        name,
        scopes,
        owner,
        min_approval_mode: min_approval_mode.max(caller.floor()),
        folders: caller.areas_to_hand_out(folders).await?,
        created_at: clock::unix_ms(),
        lifetime_ms,
    };
    let token = ids::named("lomp", 32)?.to_string();
    let digest = ids::digest(&token);
    let stored = about.clone();
    let save = move |store: &mut Store| {
        for ended in store.tokens()?.iter().filter(|token| token.has_ended(stored.created_at)) {
            store.delete_token(&ended.name)?;
        }
        store.save_token(&digest, &stored)
    };
    let is_new = caller.services.ledger.run(save).await?;
    if !is_new {
        return Err(Code::NameTaken
            .error(format!("there is already a token named {}", about.name))
            .hint("revoke it, or choose another name"));
    }
    caller.services.spending.add_token(&about);
    Ok(NewToken { token, about })
}

/// `omp.tokens.list`
pub async fn tokens(caller: &Caller, _: ListTokens) -> Result<TokenList> {
    let mut tokens = caller.services.ledger.run(|store| store.tokens()).await?;
    tokens.retain(|token| !token.has_ended(clock::unix_ms()));
    Ok(TokenList { tokens })
}

/// `omp.tokens.revoke`
pub async fn revoke_token(caller: &Caller, params: RevokeToken) -> Result<Revoked> {
    let name = params.name.clone();
    let revocations = caller.services.revocations.clone();
    let revoke = move |store: &mut Store| {
        let existed = store.delete_token(&name)?;
        // Within the query, so that connections are dropped even if this caller has left by then.
        revocations.send_replace(());
        Ok(existed)
    };
    if !caller.services.ledger.run(revoke).await? {
        return Err(Code::NotFound
            .error(format!("there is no token named {}", params.name))
            .remedy(Remedy::ListTokens));
    }
    Ok(Revoked { revoked: params.name })
}
