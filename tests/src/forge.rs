//! A forge on loopback, with the few calls for pull requests that GitHub and GitLab document.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path as UrlPath, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{get, patch, put};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::World;

const FORGE_TOKEN: &str = "forge-token";

/// It serves until it is dropped.
pub struct MockForge {
    state: Arc<Mutex<Records>>,
    port: u16,
    _stop: oneshot::Sender<()>,
}

#[derive(Default)]
struct Records {
    /// The fields that each was opened with and has been given since, and `repository`.
    requests: Vec<Value>,
    refusal: Option<String>,
}

type Shared = State<Arc<Mutex<Records>>>;
type Reply = (StatusCode, [(&'static str, &'static str); 1], String);

impl MockForge {
    /// `gh` in this world then reaches nothing but this forge, whichever host it is given.
    pub fn start(world: &mut World) -> Self {
        let socket = world.root().join("forge.sock");
        let forge = Self::serve(&socket);
        world.write(
            world.home.join(".config/gh/config.yml"),
            format!("version: 1\nhttp_unix_socket: {}\n", socket.display()),
        );
        for name in ["GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"] {
            world.environment.insert(name.to_owned(), FORGE_TOKEN.to_owned());
        }
        for name in ["GH_TELEMETRY", "GLAB_SEND_TELEMETRY"] {
            world.environment.insert(name.to_owned(), "false".to_owned());
        }
        forge
    }

    /// Aims `glab` at it for this host.
    pub fn stand_for_gitlab(&self, world: &World, host: &str) {
        let port = self.port;
        let hosts = format!("hosts:\n  {host}:\n    api_host: 127.0.0.1:{port}\n    api_protocol: http\n");
        let file = world.home.join(".config/glab-cli/config.yml");
        world.write(&file, format!("check_update: false\ntelemetry: false\nhost: {host}\n{hosts}"));
        world.sh(&format!("chmod 600 '{}'", file.display()));
    }

    fn serve(socket: &Path) -> Self {
        let state = Arc::<Mutex<Records>>::default();
        let routes = Router::new()
            .route("/api/v3/repos/{owner}/{name}/pulls", get(list_pulls).post(open_pull))
            .route("/api/v3/repos/{owner}/{name}/pulls/{number}", patch(change_pull))
            .route("/api/v4/projects/{path}", get(project))
            .route("/api/v4/projects/{path}/merge_requests", get(list_merge_requests).post(open_merge_request))
            .route("/api/v4/projects/{path}/merge_requests/{number}", put(change_merge_request))
            .with_state(state.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let unix = runtime.block_on(async { tokio::net::UnixListener::bind(socket) }).unwrap();
        let tcp = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = tcp.local_addr().unwrap().port();
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.spawn(axum::serve(unix, routes.clone()).into_future());
            runtime.spawn(axum::serve(tcp, routes).into_future());
            runtime.block_on(stopped).unwrap_err();
        });
        Self { state, port, _stop: stop }
    }

    pub fn requests(&self) -> Vec<Value> {
        self.state.lock().unwrap().requests.clone()
    }

    /// As a person would, on the forge's own pages.
    pub fn edit(&self, number: usize, key: &str, value: &str) {
        self.state.lock().unwrap().requests[number - 1][key] = json!(value);
    }

    pub fn refuse_next_opening(&self, cause: &str) {
        self.state.lock().unwrap().refusal = Some(cause.to_owned());
    }
}

fn reply(status: StatusCode, body: impl Into<Value>) -> Reply {
    (status, [("content-type", "application/json")], body.into().to_string())
}

fn query(uri: &Uri) -> HashMap<String, String> {
    serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap()
}

/// `None` unless it comes with the token, and says that it is JSON.
fn fields(headers: &HeaderMap, body: &[u8]) -> Option<Value> {
    let has = |name: &str, part: &str| headers.get(name).is_some_and(|value| value.to_str().unwrap().contains(part));
    let has_token = has("authorization", FORGE_TOKEN) || has("private-token", FORGE_TOKEN);
    serde_json::from_slice(body).ok().filter(|_| has_token && has("content-type", "application/json"))
}

impl Records {
    fn list(&self, fits: impl Fn(&Value) -> bool) -> Reply {
        reply(StatusCode::OK, self.requests.iter().filter(|request| fits(request)).cloned().collect::<Vec<_>>())
    }

    /// `keys` are the forge's names for the number and the link.
    fn open(&mut self, fields: Option<Value>, repository: &str, keys: [&str; 2]) -> Reply {
        let Some(mut request) = fields else {
            return reply(StatusCode::UNAUTHORIZED, json!({"message": "Unauthorized"}));
        };
        if let Some(cause) = self.refusal.take() {
            let body = json!({"message": "Validation Failed", "errors": [{"code": "custom", "message": cause}]});
            return reply(StatusCode::UNPROCESSABLE_ENTITY, body);
        }
        let number = self.requests.len() + 1;
        request["repository"] = json!(repository);
        request[keys[0]] = json!(number);
        request[keys[1]] = json!(format!("https://forge.test/{repository}/{number}"));
        self.requests.push(request.clone());
        reply(StatusCode::CREATED, request)
    }

    fn change(&mut self, fields: Option<Value>, repository: &str, number: usize) -> Reply {
        let request = self.requests.get_mut(number - 1).filter(|request| request["repository"] == repository);
        let Some((request, Value::Object(fields))) = request.zip(fields) else {
            return reply(StatusCode::NOT_FOUND, json!({"message": "Not Found"}));
        };
        request.as_object_mut().unwrap().extend(fields);
        reply(StatusCode::OK, request.clone())
    }
}

async fn list_pulls(State(records): Shared, UrlPath((owner, name)): UrlPath<(String, String)>, uri: Uri) -> Reply {
    let head = &query(&uri)["head"];
    records.lock().unwrap().list(|pull| pull["repository"] == format!("{owner}/{name}") && pull["head"] == *head)
}

async fn open_pull(
    State(records): Shared,
    UrlPath((owner, name)): UrlPath<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    records.lock().unwrap().open(fields(&headers, &body), &format!("{owner}/{name}"), ["number", "html_url"])
}

async fn change_pull(
    State(records): Shared,
    UrlPath((owner, name, number)): UrlPath<(String, String, usize)>,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    records.lock().unwrap().change(fields(&headers, &body), &format!("{owner}/{name}"), number)
}

/// By their ids.
const PROJECTS: [&str; 2] = ["acme/tools/app", "me/app"];

fn project_id(path: &str) -> Option<usize> {
    PROJECTS.iter().position(|known| *known == path)
}

async fn project(UrlPath(path): UrlPath<String>) -> Reply {
    match project_id(&path) {
        Some(id) => reply(StatusCode::OK, json!({"id": id})),
        None => reply(StatusCode::NOT_FOUND, json!({"message": "404 Project Not Found"})),
    }
}

async fn list_merge_requests(State(records): Shared, UrlPath(path): UrlPath<String>, uri: Uri) -> Reply {
    let branch = &query(&uri)["source_branch"];
    records.lock().unwrap().list(|request| request["repository"] == path && request["source_branch"] == *branch)
}

async fn open_merge_request(
    State(records): Shared,
    UrlPath(source): UrlPath<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    let mut fields = fields(&headers, &body);
    let mut target = source.as_str();
    if let Some(fields) = &mut fields {
        fields["source_project_id"] = json!(project_id(&source));
        target = fields["target_project_id"].as_u64().map_or(target, |id| PROJECTS[id as usize]);
    }
    records.lock().unwrap().open(fields, target, ["iid", "web_url"])
}

async fn change_merge_request(
    State(records): Shared,
    UrlPath((path, number)): UrlPath<(String, usize)>,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    records.lock().unwrap().change(fields(&headers, &body), &path, number)
}
