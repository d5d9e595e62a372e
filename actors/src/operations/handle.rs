//! A caller: whose sessions it sees, what it may do, and what its sessions must be held to.
//!
//! Every method that makes one handle of another can only narrow it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::value::RawValue;

use super::bounds::Bounds;
use super::{Events, LocalCaller, Relay, Services};
use crate::api::results::Token;
use crate::api::script::{EVAL_COMMAND, command_name};
use crate::api::{
    self, ApprovalMode, Area, Budget, Call, Class, DynHandler, Name, Operation, OwnerKey, Prompt, Result, Scope, View,
};
use crate::host::{Config, clock, ids};
use crate::tree::client::Client;

/// One caller's way into a supervisor. Cheap to clone.
#[derive(Clone)]
pub struct Handle(pub(super) Arc<Caller>);

#[derive(Clone)]
pub(super) struct Caller {
    pub services: Arc<Services>,
    /// Its settings and its environment, as they were last read.
    pub config: Arc<Config>,
    pub view: View,
    pub scopes: Vec<Scope>,
    /// For the record of decisions.
    pub name: String,
    pub shares_history: bool,
    /// For the limits that a start does not name. It beats the settings, and those of a resumed session.
    pub budget: Budget,
    pub client: Arc<Client>,
    pub floor: Option<ApprovalMode>,
    /// Those of its token, and those that were asked for. [`Caller::bounds`] adds the host's.
    pub bounds: Bounds,
    /// The one that its command was run in.
    pub project: Option<Area>,
    pub relay: Option<Arc<dyn Relay>>,
    token: Option<Credential>,
}

/// The token that a caller came in with.
#[derive(Clone)]
struct Credential {
    name: Name,
    digest: String,
}

impl Caller {
    /// The loosest approval mode that this caller's sessions may have.
    pub fn floor(&self) -> Option<ApprovalMode> {
        self.config.floor(&self.view.owner()).max(self.floor)
    }

    /// The same, where that rules any mode out.
    pub fn binding_floor(&self) -> Option<ApprovalMode> {
        self.floor().filter(|floor| *floor > ApprovalMode::Yolo)
    }

    /// The budget of a session that brings none.
    pub fn default_budget(&self) -> Budget {
        let has_own_settings = self.config.caller.is_some();
        if has_own_settings { self.config.limits.budget } else { self.services.settings.limits().budget }
    }

    /// For the record of what it does on behalf of a person, if it names one.
    pub fn name_for(&self, person: Option<&Name>) -> String {
        person.map_or(self.name.clone(), |person| format!("{person} through {}", self.name))
    }

    pub fn check_prompt(&self, prompt: &Prompt) -> Result<()> {
        if command_name(prompt) == Some(EVAL_COMMAND) {
            if !self.scopes.contains(&Scope::Admin) {
                return Err(Class::Forbidden
                    .error("/eval is for the operator only")
                    .hint("put a blank before it to send it as text"));
            }
            self.require_no_floor("evaluating Lisp")?;
            self.require_unbound("evaluating Lisp")?;
        }
        Ok(())
    }

    fn confine(&mut self, view: View) {
        self.view = view;
        self.client = Arc::default();
        self.scopes.retain(|scope| [Scope::Read, Scope::Write, Scope::Approvals].contains(scope));
    }
}

impl Handle {
    pub(crate) fn operator(services: Arc<Services>, config: Arc<Config>) -> Self {
        Self(Arc::new(Caller {
            services,
            config,
            view: View::Everything,
            scopes: Scope::ALL.into(),
            name: "the operator".to_owned(),
            shares_history: false,
            budget: Budget::default(),
            client: Arc::default(),
            floor: None,
            bounds: Bounds::default(),
            project: None,
            relay: None,
            token: None,
        }))
    }

    pub(super) fn narrowed(&self, change: impl FnOnce(&mut Caller)) -> Self {
        let mut caller = Caller::clone(&self.0);
        change(&mut caller);
        Self(Arc::new(caller))
    }

    /// A handle for one conversation. It sees only what it started; all else is "not found". Unless it is
    /// [bound](Self::bound_to) to other folders, it works only in the host's workspaces.
    ///
    /// # Errors
    /// If this handle is itself a conversation's.
    pub fn for_owner(&self, key: &OwnerKey) -> Result<Self> {
        let key = self.0.view.key_of(key)?;
        Ok(self.narrowed(|caller| {
            caller.name = if caller.token.is_some() { format!("{} as {key}", caller.name) } else { key.to_string() };
            caller.confine(View::Only(key));
        }))
    }

    /// Lets the owners made from this handle find and resume history that has no owner. It changes nothing unless
    /// this handle is the operator's.
    pub fn sharing_history(&self) -> Self {
        self.narrowed(|caller| caller.shares_history |= caller.view == View::Everything)
    }

    /// A handle with those of `scopes` that this one has.
    pub fn with_scopes(&self, scopes: &[Scope]) -> Self {
        self.narrowed(|caller| caller.scopes.retain(|scope| scopes.contains(scope)))
    }

    /// Its sessions get at least this mode, whatever a caller or a model asks for, and it gives no work to a looser one.
    pub fn with_min_approval_mode(&self, mode: ApprovalMode) -> Self {
        self.narrowed(|caller| caller.floor = caller.floor.max(Some(mode)))
    }

    /// A handle that is a client of its own: it alone gets the updates of the sessions that it opens, and they are
    /// closed when it and all handles made from it are dropped.
    pub fn as_new_client(&self) -> Self {
        self.narrowed(|caller| caller.client = Arc::default())
    }

    /// Who its decisions are recorded as.
    pub fn named(&self, name: &str) -> Self {
        self.narrowed(|caller| name.clone_into(&mut caller.name))
    }

    /// The handle of whoever holds this secret of `omp.tokens.create`.
    ///
    /// # Errors
    /// `UNAUTHORIZED` for a secret that is unknown or revoked.
    pub async fn with_token(&self, secret: &str) -> Result<Self> {
        let digest = ids::digest(secret);
        let unknown = || {
            Class::Unauthorized.error("the token is unknown or revoked").hint("`lemon-omp token create NAME` makes one")
        };
        let Token { name, scopes, owner, min_approval_mode, folders, .. } =
            self.find_token(digest.clone()).await?.ok_or_else(unknown)?;
        let namespace = owner.map(|key| self.0.view.key_of(&key)).transpose()?;
        Ok(self.with_scopes(&scopes).narrowed(|caller| {
            caller.name = format!("token {name}");
            caller.token = Some(Credential { name, digest });
            caller.floor = caller.floor.max(min_approval_mode);
            caller.bounds.add(folders);
            if let Some(key) = namespace {
                caller.confine(View::Namespace(key));
            }
        }))
    }

    async fn find_token(&self, digest: String) -> Result<Option<Token>> {
        let token = self.0.services.ledger.run(move |store| store.token(&digest)).await?;
        Ok(token.filter(|token| !token.has_ended(clock::unix_ms())))
    }

    /// Completes when its token is revoked, has ended, or can no longer be checked. For a handle with none it never does.
    pub async fn revoked(&self) {
        let Some(Credential { digest, .. }) = &self.0.token else { return std::future::pending().await };
        let mut revocations = self.0.services.revocations.subscribe();
        while let Ok(Some(token)) = self.find_token(digest.clone()).await {
            let left = token.ends_at().map(|end| Duration::from_millis(end.saturating_sub(clock::unix_ms())));
            if let Ok(Err(_)) = tokio::time::timeout(left.unwrap_or(Duration::MAX), revocations.changed()).await {
                return;
            }
        }
    }

    pub fn token_name(&self) -> Option<&Name> {
        self.0.token.as_ref().map(|token| &token.name)
    }

    pub fn scopes(&self) -> &[Scope] {
        &self.0.scopes
    }

    /// Runs the operation that these are the parameters of. Dropping the future stops waiting, and undoes nothing.
    pub async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        let handle = self.with_settings_for(O::SPEC.method).await?;
        // Boxed, or a caller that awaits many operations would hold the room for each on its stack.
        match handle.relay_handler() {
            Some(relay) => params.run(&relay).boxed().await,
            None => Box::pin(params.run(&*handle.0)).await,
        }
    }

    /// The same, by the method's name and in JSON.
    pub async fn call_json(&self, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
        let handle = self.with_settings_for(method).await?;
        match handle.relay_handler() {
            Some(relay) => api::run_by_name(&relay, method, params).boxed().await,
            None => api::run_by_name(&*handle.0, method, params).await,
        }
    }

    /// In a fleet, what takes this caller's operations.
    fn relay_handler(&self) -> Option<Box<dyn DynHandler>> {
        let relay = self.0.relay.clone()?;
        Some(relay.handler(LocalCaller::of(self)))
    }

    /// What happens from now on to the sessions that it sees. With no read scope there are only approvals, and with
    /// no approvals scope either there is nothing.
    pub fn events(&self) -> Events {
        Events::new(self.0.clone())
    }
}

impl Call for Handle {
    fn call<O: Operation>(&self, params: O) -> impl Future<Output = Result<O::Output>> + Send {
        Self::call(self, params)
    }
}
