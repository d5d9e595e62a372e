//! The frames of the control plane: one JSON object each.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{ApprovalMode, Class, Data, Error, Event, Millis, Name, OPERATIONS, OwnerKey, Published, Result, Scope};

/// Room for the longest prompt with every byte escaped, and for a batch of eight plain ones.
pub const MAX_REQUEST_BYTES: usize = 6 << 20;
pub const MAX_BUFFERED_BYTES: usize = 8 << 20;
pub const CONNECT: &str = "connect";
/// The last event of a daemon that restarts. Its payload is a [`Resumption`].
pub const RESTARTING: &str = "omp.restarting";

#[derive(Debug, Serialize, Deserialize)]
pub struct RequestFrame {
    r#type: RequestTag,
    pub id: String,
    pub method: String,
    #[serde(default)]
    params: Option<Box<RawValue>>,
    /// Acts for this conversation, in this request only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<OwnerKey>,
}

#[derive(Debug, Serialize, Deserialize)]
enum RequestTag {
    #[serde(rename = "req")]
    Request,
}

impl RequestFrame {
    pub fn new(id: String, method: &str, params: Box<RawValue>) -> Self {
        Self { r#type: RequestTag::Request, id, method: method.to_owned(), params: Some(params), owner: None }
    }

    pub fn parse(frame: &[u8]) -> Result<Self> {
        serde_json::from_slice(frame).map_err(|error| {
            Class::InvalidRequest
                .error(format!("not a request frame: {error}"))
                .hint(r#"send {"type":"req","id":"1","method":"…","params":{…}}"#)
        })
    }

    /// An empty object where the frame has none.
    pub fn params(&self) -> &RawValue {
        self.params.as_deref().unwrap_or_else(|| serde_json::from_str("{}").unwrap_or(RawValue::NULL))
    }
}

/// Any frame from the server. One struct, because a tagged enum cannot hold raw JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServerFrame {
    pub r#type: ServerTag,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ServerTag {
    #[serde(rename = "res")]
    Reply,
    #[serde(rename = "event")]
    Event,
    #[serde(rename = "hello-ok")]
    Hello,
}

impl ServerFrame {
    pub fn reply(id: String, result: Result<Box<RawValue>>) -> Self {
        let ok = Some(result.is_ok());
        let frame = Self { id: Some(id), ok, ..Self::empty(ServerTag::Reply) };
        match result {
            Ok(payload) => Self { payload: Some(payload), ..frame },
            Err(error) => Self { error: Some(error), ..frame },
        }
    }

    /// The reply to a frame whose id could not be read.
    pub fn refusal(error: Error) -> Self {
        Self::reply("unknown".to_owned(), Err(error))
    }

    pub fn event(seq: u64, published: &Published) -> Self {
        Self {
            event: Some(published.event.name().to_owned()),
            seq: Some(seq),
            payload: Some(published.json().json().to_owned()),
            ..Self::empty(ServerTag::Event)
        }
    }

    pub fn restarting(seq: u64, resumption: &Resumption) -> Self {
        Self {
            event: Some(RESTARTING.to_owned()),
            seq: Some(seq),
            payload: Some(Data::of(resumption).json().to_owned()),
            ..Self::empty(ServerTag::Event)
        }
    }

    fn empty(r#type: ServerTag) -> Self {
        Self { r#type, id: None, ok: None, event: None, seq: None, payload: None, error: None }
    }
}

/// The parameters of `connect`, a connection's first request.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Connect {
    pub auth: Option<Auth>,
    /// Acts for this conversation all along.
    pub owner: Option<OwnerKey>,
    /// Lets that owner find and resume the history that has no owner. Only the operator may ask for it.
    pub share_history: bool,
    pub min_approval_mode: Option<ApprovalMode>,
    /// Works only in these, as far as its token may.
    pub folders: Option<Vec<super::Area>>,
    /// Where its command was run. An owner that nothing binds, and a new token, get the project there.
    pub cwd: Option<super::Folder>,
    pub surroundings: Option<CallerEnvironment>,
    pub role: Option<String>,
    /// With or without `operator.` in front. All of them unless given.
    pub scopes: Option<Vec<String>>,
    pub client: Option<ClientName>,
    /// False spares a client that only calls from the events.
    pub events: Option<bool>,
    /// Goes on from a connection that a restart ended.
    pub resume: Option<Resumption>,
}

/// What a restarting daemon gives each client, to give back in its next handshake.
#[derive(Clone, Serialize, Deserialize)]
pub struct Resumption {
    /// The client has had the events until then.
    pub since: Millis,
    /// A secret that makes it the client of the sessions that it had opened.
    pub key: Option<Name>,
}

/// What our own commands tell the daemon of their environment. It is kept in memory alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallerEnvironment {
    /// The `LEMON_OMP_*` variables: a limit or floor as its text, and any other as a digest, since it may be a secret.
    pub settings: BTreeMap<String, String>,
    /// Only for a daemon of the same user, on its socket.
    pub shell: Option<Shell>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shell {
    /// Where relative paths start.
    pub folder: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
}

impl std::fmt::Debug for CallerEnvironment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("CallerEnvironment").finish_non_exhaustive()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Auth {
    pub token: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientName {
    pub id: Option<String>,
    pub name: Option<String>,
}

impl Connect {
    pub fn granted_scopes(&self) -> Result<Vec<Scope>> {
        if self.role.as_deref().is_some_and(|role| role != "operator") {
            return Err(Class::Unauthorized.error("the only role is operator"));
        }
        let Some(names) = &self.scopes else { return Ok(Scope::ALL.to_vec()) };
        // A name that we do not know grants nothing.
        let parse = |name: &String| name.strip_prefix("operator.").unwrap_or(name).parse().ok();
        Ok(names.iter().filter_map(parse).collect())
    }

    /// The frame that accepts a connection.
    pub fn hello(&self, scopes: &[Scope], host: &str, connection: u64) -> impl Serialize + use<> {
        let client = self.client.as_ref().and_then(|client| client.id.as_ref().or(client.name.as_ref()));
        let methods: Vec<_> = OPERATIONS.iter().map(|spec| spec.method).collect();
        let version = env!("CARGO_PKG_VERSION");
        serde_json::json!({
            "type": ServerTag::Hello,
            "protocol": 1,
            "server": {"version": version, "commit": null, "host": host, "connId": connection.to_string()},
            "features": {"methods": methods, "events": Event::NAMES},
            "snapshot": {"presence": {}, "health": {"ok": true}},
            "policy": {"maxPayload": MAX_REQUEST_BYTES, "maxBufferedBytes": MAX_BUFFERED_BYTES, "tickIntervalMs": 1000},
            "auth": {"role": "operator", "scopes": scopes, "clientId": client},
        })
    }
}

/// A method of the daemon's own, like [`CONNECT`]: it answers with a [`WebLink`].
pub const WEB_LINK: &str = "omp.web.link";

#[derive(Serialize, Deserialize)]
pub struct WebLink {
    pub url: String,
}

#[cfg(test)]
mod tests;
