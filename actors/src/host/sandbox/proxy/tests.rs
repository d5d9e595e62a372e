//! The proxy on a plain listener. Every server here is the test's own, and no name is looked up.

use std::sync::Arc;

use lemon_omp_protocol::api::Network;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::{Proxy, Unattended, WayOut, doors};
use crate::host::Config;

/// Set aside for documentation, and so it counts as public. Only the tests' own upstream proxy is ever asked for it.
const FAR: &str = "198.51.100.71";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nKeep-Alive: timeout=5\r\n\r\nhi";

struct Served {
    port: u16,
    watcher: Arc<Unattended>,
    task: JoinHandle<()>,
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

async fn serve(network: Network, listed: &[String], variables: &[(&str, String)]) -> Served {
    let mut config = Config::new("/nowhere");
    config.sandbox.network = network;
    config.sandbox.hosts = listed.iter().map(|entry| entry.parse().unwrap()).collect();
    config.environment = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let (door, port) = listen().await;
    let proxy = Proxy { way_out: Arc::new(WayOut::new(&config)), door, local_doors: Vec::new() };
    let watcher = Arc::new(Unattended::default());
    Served { port, watcher: watcher.clone(), task: tokio::spawn(proxy.serve(watcher)) }
}

impl Served {
    async fn send(&self, head: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        write(&mut stream, &format!("{head}\r\n\r\n")).await;
        stream
    }

    async fn answer_to(&self, request: &str) -> String {
        read_until(&mut self.send(&format!("{request} HTTP/1.1")).await, ".\n").await
    }
}

async fn write(stream: &mut TcpStream, text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
}

async fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap_or_else(|error| panic!("{error} after {text:?}")).into());
    }
    text
}

/// The next connection, with its request's head in lower case.
async fn next_request(server: &TcpListener) -> (TcpStream, String) {
    let (mut stream, _) = server.accept().await.unwrap();
    let head = read_until(&mut stream, "\r\n\r\n").await;
    (stream, head.to_lowercase())
}

#[tokio::test]
async fn a_plain_request_names_only_the_judged_host_and_its_connection_serves_the_next() {
    let (server, port) = listen().await;
    let proxy = serve(Network::None, &[format!("localhost:{port}")], &[]).await;
    let head =
        format!("POST http://127.1:{port}/a?b HTTP/1.1\r\nHost: other\r\nProxy-Authorization: x\r\nContent-Length: 4");
    let mut client = proxy.send(&head).await;
    for _ in 0..2 {
        write(&mut client, "body").await;
        let (mut served, request) = next_request(&server).await;
        assert_eq!(request, format!("post /a?b http/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-length: 4\r\n\r\n"));
        read_until(&mut served, "body").await;
        write(&mut served, OK).await;
        assert!(!read_until(&mut client, "\r\n\r\nhi").await.contains("Keep-Alive"));
        write(&mut client, &format!("{head}\r\n\r\n")).await;
    }
}

#[tokio::test]
async fn a_tunnel_carries_bytes_both_ways_and_ends_with_the_proxy() {
    let (server, port) = listen().await;
    let proxy = serve(Network::Public, &[format!("127.0.0.1:{port}")], &[]).await;
    let mut client = proxy.send(&format!("CONNECT localhost:{port} HTTP/1.1")).await;
    let (mut served, _) = server.accept().await.unwrap();
    write(&mut served, "hello").await;
    assert!(read_until(&mut client, "\r\n\r\nhello").await.starts_with("HTTP/1.1 200"));
    write(&mut client, "again").await;
    read_until(&mut served, "again").await;

    proxy.task.abort();
    assert_eq!(served.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn what_is_not_allowed_is_answered_with_its_reason() {
    let (_server, port) = listen().await;
    let (upstream, upstream_port) = listen().await;
    let proxy = serve(Network::Ask, &[], &[("ALL_PROXY", format!("127.0.0.1:{upstream_port}"))]).await;
    let cases = [
        (format!("CONNECT 127.0.0.1:{port}"), "403", format!("add \"127.0.0.1:{port}\" to network_allow")),
        (format!("GET http://0x7f.1:{port}/"), "403", "an address of the host itself".to_owned()),
        (format!("CONNECT {FAR}:443"), "403", "nobody can be asked".to_owned()),
        (format!("TRACE http://{FAR}/"), "405", "no TRACE".to_owned()),
        (format!("GET https://{FAR}/"), "400", "It takes CONNECT".to_owned()),
        ("GET /".to_owned(), "400", "It takes CONNECT".to_owned()),
    ];
    for (request, status, words) in cases {
        let answer = proxy.answer_to(&request).await;
        assert!(answer[9..].starts_with(status) && answer.contains(&words), "{request}: {answer}");
    }
    assert_eq!(proxy.watcher.refusals().lines().count(), 2);
    assert!(upstream.into_std().unwrap().accept().is_err());
}

#[tokio::test]
async fn the_hosts_proxy_gets_its_log_in_and_the_sandbox_never_does() {
    let (upstream, port) = listen().await;
    let proxy = serve(Network::Public, &[], &[("all_proxy", format!("http://ann:secret@127.0.0.1:{port}"))]).await;
    let login = "proxy-authorization: basic yw5uonnly3jlda==";

    let mut client = proxy.send(&format!("CONNECT {FAR}:443 HTTP/1.1")).await;
    let (mut served, request) = next_request(&upstream).await;
    assert!(request.starts_with(&format!("connect {FAR}:443 ")) && request.contains(login), "{request}");
    write(&mut served, "HTTP/1.1 200 OK\r\n\r\n").await;
    read_until(&mut client, "\r\n\r\n").await;
    write(&mut client, "through").await;
    read_until(&mut served, "through").await;

    let mut client = proxy.send(&format!("GET http://{FAR}/a HTTP/1.1")).await;
    let (mut served, request) = next_request(&upstream).await;
    assert!(request.starts_with(&format!("get http://{FAR}/a ")) && request.contains(login), "{request}");
    write(&mut served, "HTTP/1.1 407 No\r\nContent-Length: 10\r\n\r\nann:secret").await;
    let answer = read_until(&mut client, ".\n").await;
    assert!(answer.contains("refused its log-in") && !answer.contains("secret"), "{answer}");
}

#[tokio::test]
async fn a_socks_proxy_is_honoured_too() {
    let (upstream, port) = listen().await;
    let proxy = serve(Network::Public, &[], &[("ALL_PROXY", format!("socks5h://127.0.0.1:{port}"))]).await;
    let mut client = proxy.send(&format!("GET http://{FAR}/a HTTP/1.1")).await;
    let (mut served, _) = upstream.accept().await.unwrap();
    served.read_exact(&mut [0; 3]).await.unwrap();
    served.write_all(&[5, 0]).await.unwrap();
    let mut request = [0; 10];
    served.read_exact(&mut request).await.unwrap();
    assert_eq!(request, [5, 1, 0, 1, 198, 51, 100, 71, 0, 80]);
    served.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
    assert!(read_until(&mut served, "\r\n\r\n").await.starts_with("GET /a "));
    write(&mut served, OK).await;
    read_until(&mut client, "hi").await;
}

#[test]
fn no_proxy_is_honoured_and_a_variable_that_cannot_be_read_is_never_gone_round() {
    let is_proxied = |variables: &[(&str, &str)], host| {
        let mut config = Config::new("/nowhere");
        config.environment = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let destination = super::Destination::new(host, 443).unwrap();
        super::upstream::Upstream::of(&config).proxy_for(&destination, super::Purpose::Tunnel).map(|it| it.is_some())
    };
    let variables = [("HTTPS_PROXY", "http://proxy.example:3128"), ("no_proxy", ".corp.example")];
    assert_eq!(is_proxied(&variables, "a.example"), Ok(true));
    assert_eq!(is_proxied(&variables, "git.corp.example"), Ok(false));
    assert_eq!(is_proxied(&[("HTTP_PROXY", "http://proxy.example")], "a.example"), Ok(false));
    let error = is_proxied(&[("HTTPS_PROXY", "ftp://ann:secret@proxy.example")], "a.example").unwrap_err();
    assert!(!error.contains("secret"), "{error}");
}

#[tokio::test]
async fn connections_past_the_limit_wait_for_one_to_end() {
    let proxy = serve(Network::None, &[], &[]).await;
    let mut open = Vec::new();
    for _ in 0..doors::MAX_CONNECTIONS {
        let mut stream = proxy.send("GET / HTTP/1.1").await;
        read_until(&mut stream, ".\n").await;
        open.push(stream);
    }
    let mut extra = proxy.send("GET / HTTP/1.1").await;
    // By the time that an open one is answered again, the extra one has had its chance.
    for stream in &mut open[..3] {
        write(stream, "GET / HTTP/1.1\r\n\r\n").await;
        read_until(stream, ".\n").await;
    }
    assert!(extra.try_read(&mut [0]).is_err());
    open.pop();
    read_until(&mut extra, ".\n").await;
}
