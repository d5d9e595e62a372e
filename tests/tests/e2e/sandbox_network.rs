//! A worker's own loopback, and its way out. Every server is the test's own, and no name is looked up.

use std::net::TcpStream;

use crate::prelude::*;
use crate::real_projects::{assert_holds, tool_results};

const CURE: &str = "to network_allow in lemon-omp's config.toml";
/// `ann:secret`
const LOGIN: &str = "Basic YW5uOnNlY3JldA==";

fn behind(proxy: &Site) -> World {
    let url = proxy.url().replace("://", "://ann:secret@");
    World::default().with_sandbox(SandboxLevel::Full).with("ALL_PROXY", url).with("NO_PROXY", "127.0.0.1")
}

fn log(world: &World, id: &str) -> String {
    world.cli(&["log", id]).ok().stdout
}

#[test]
fn two_workers_serve_on_one_port_and_port_leads_to_each_until_it_or_the_session_ends() {
    let world = World::default().with_sandbox(SandboxLevel::Full);
    // The host's own use of that port is in nobody's way either.
    let on_host = Site::saying("the host");
    let port = on_host.port;
    let start = |name: &str, address: &str| {
        let server = format!("require('http').createServer((_, out) => out.end('{name}')).listen({port}, '{address}')");
        let steps = [
            Step::bash(&format!("setsid --fork node -e \"{server}\" >/dev/null 2>&1")),
            Step::bash(&format!("until curl -s localhost:{port}; do sleep 0.05; done")),
            Step::say("Serving."),
        ];
        let id = world.start(&["--isolate"], steps);
        world.wait(&id);
        assert_holds(&tool_results::<2>(&world)[1], name);
        id
    };
    let ids = [start("first", "127.0.0.1"), start("second", "localhost")];
    let [(first, first_address), (second, second_address)] = ids.each_ref().map(|id| world.forward(id, port));
    assert_eq!(http(&first_address, "GET /", &[], "").body, "first");
    assert_eq!(http(&second_address, "GET /", &[], "").body, "second");
    assert_eq!(on_host.requests_with(""), [""; 0]);
    let taken = first_address.rsplit(':').next().unwrap();
    world.cli(&["port", &ids[1], "80", "--local-port", taken]).exits(1).says("choose another local port");

    signal(&first, Signal::SIGINT);
    Ran::from(first).exits(-2);
    eventually("the first is closed", || TcpStream::connect(&first_address).err());
    world.cli(&["close", &ids[1]]).ok();
    Ran::from(second).ok().says("the session has ended");
    eventually("the second is closed", || TcpStream::connect(&second_address).err());
}

#[test]
fn public_hosts_pass_through_the_hosts_proxy_and_the_hosts_loopback_is_closed_unless_listed() {
    let [proxy, listed, closed] = ["far away", "listed service", "closed service"].map(Site::saying);
    let world = behind(&proxy).with("LEMON_OMP_NETWORK_ALLOW", format!("localhost:{}", listed.port));
    let far = FAR_HOSTS[0];
    let steps = [
        Step::bash(&format!("curl -sS http://{far}/plain; curl -sSp http://{far}/tunnelled; env")),
        Step::bash(&format!("curl -sS {}", listed.url())),
        Step::bash(&format!("curl -sS {}", closed.url())),
        Step::bash(&format!("curl -sS --noproxy '' {}", closed.url())),
        Step::bash(&format!("curl -sSp --noproxy '' http://localhost:{}", closed.port)),
        Step::bash("echo nothing"),
        Step::say("Done."),
    ];
    let session = world.run(&[], steps);
    let [public, local, direct, plain, tunnelled, later] = tool_results(&world);
    assert_holds(&public, "far awayfar away");
    assert!(!public.contains("secret") && !public.contains(&proxy.url()), "{public}");
    let logged_in = proxy.requests_with(LOGIN);
    assert_eq!(logged_in.len(), 2, "{logged_in:#?}");
    assert_holds(&local, "listed service");
    for refused in [&direct, &plain, &tunnelled] {
        assert_holds(refused, CURE);
    }
    assert!(!later.contains(CURE), "{later}");
    assert_eq!(closed.requests_with(""), [""; 0]);

    let log = log(&world, &session.id);
    assert_eq!(log.matches(&format!("Connecting to {far}:80")).count(), 1, "{log}");
    assert_holds(&log, &format!("add \"localhost:{}\" {CURE}", closed.port));

    // The same request gets through with no sandbox.
    let world = World::default().with_sandbox(SandboxLevel::Off);
    world.run(&[], [Step::bash(&format!("curl -sS {}", closed.url())), Step::say("Done.")]);
    assert_eq!(closed.requests_with("").len(), 1);
}

#[test]
fn under_none_only_listed_hosts_are_reached_and_a_bad_entry_is_named() {
    let proxy = Site::saying("far away");
    let [listed, other] = FAR_HOSTS;
    let world = behind(&proxy).with("LEMON_OMP_NETWORK", "none").with("LEMON_OMP_NETWORK_ALLOW", listed);
    let fetch = |host| Step::bash(&format!("curl -sSp http://{host}/"));
    let ran = world.cli(&["run", &script([fetch(listed), fetch(other), Step::say("Done.")])]).ok();
    let [reached, refused] = tool_results(&world);
    assert_holds(&reached, "far away");
    let cure = format!("add \"{other}:80\" {CURE}");
    assert_holds(&refused, &cure);
    ran.says(&cure);
    assert_eq!(proxy.requests_with(other), [""; 0]);

    let world = world.with("LEMON_OMP_NETWORK_ALLOW", "https://example.com");
    assert_ne!(world.cli(&["run", "Hello"]).says("is a URL; give only its host").code, 0);
}

#[test]
fn under_ask_a_host_is_asked_for_once_even_in_yolo_and_a_grant_covers_that_host_alone() {
    let proxy = Site::saying("far away");
    let world = behind(&proxy).with("LEMON_OMP_NETWORK", "ask");
    let [first, second] = FAR_HOSTS;
    let fetch = |host| Step::bash(&format!("curl -sS --parallel --parallel-immediate 'http://{host}/[1-6]'"));
    let steps = || [fetch(first), fetch(first), fetch(second), fetch(second), Step::say("Done.")];
    let options = ["--isolate", "--approval-mode", "yolo"];
    let asked_for = |id: &str, host: &str| {
        let details = format!("host: {host}:80");
        let asks = |session: &Snapshot| session.pending_approvals.iter().any(|pending| *pending.details == details);
        world.until(id, |session| asks(session) || !session.status.is_busy());
        assert_eq!(proxy.requests_with(host), [""; 0]);
        world.approvals(id, 1).remove(0)
    };

    let id = world.start(&options, steps());
    world.cli(&["approve", &asked_for(&id, first), "--for", "everyone"]).ok();
    world.cli(&["deny", &asked_for(&id, second)]).ok();
    let counts = world.wait(&id).approvals;
    assert_eq!((counts.approved, counts.denied), (1, 1));
    let [_, _, denied, _] = tool_results(&world);
    assert_holds(&denied, "it was not approved");
    assert_eq!([first, second].map(|host| proxy.requests_with(host).len()), [12, 0]);

    let id = world.start(&options, steps());
    world.cli(&["approve", &asked_for(&id, second)]).ok();
    world.wait(&id);
    assert_eq!([first, second].map(|host| proxy.requests_with(host).len()), [24, 12]);
}
