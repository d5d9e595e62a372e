//! Who gets in to the web page.

use std::net::TcpListener;

use crate::prelude::*;

const STRANGER: &str = "you are not logged in";

#[test]
fn a_link_works_once_and_only_our_own_pages_can_send_a_form_which_runs_once() {
    let world = World::default().with_stand_in();
    let id = world.cli(&["start", "--model", "stand/in", "Hello"]).ok().stdout;
    let (address, path) = world.web_link();
    let (log_in, origin) = (format!("POST {path}"), format!("Origin: http://{address}"));
    for preview in ["HEAD", "GET"] {
        let answer = http(&address, &format!("{preview} {path}"), &[], "");
        assert!(answer.status == 200 && answer.head.contains("script-src 'self';"), "{answer:?}");
    }
    assert_eq!(http(&address, &log_in, &["Host: rebound.example", "Origin: http://rebound.example"], "").status, 403);
    let first = http(&address, &log_in, &[&origin], "");
    assert_eq!([first.status, http(&address, &log_in, &[&origin], "").status], [200, 401]);

    let visitor = Visitor { address: address.clone(), token: first.body };
    visitor.page("/omp", id.trim());
    assert!(!Visitor { address, token: String::new() }.page("/omp", STRANGER).contains(id.trim()));
    let token = format!("Authorization: Bearer {}", visitor.token);
    let form = [
        ("kind", "session"),
        ("model", "stand/in"),
        ("nonce", "1"),
        ("message", "Hello"),
        ("workspace", world.repo.to_str().unwrap()),
    ];
    let refused = [&[&*token][..], &[&token, "Origin: http://127.0.0.1:1"], &[&token, "Origin: null"], &[&origin]];
    assert_eq!(refused.map(|headers| visitor.submit_with(headers, "start", &form).status), [403, 403, 403, 401]);
    assert_eq!([0; 2].map(|_| visitor.submit("start", &form).status), [200; 2]);
    assert_eq!(world.json(&["list"]).json()["sessions"].as_array().unwrap().len(), 2);
    Ran::from(world.command(&["web"]).env("LEMON_OMP_OWNER", "bot").output().unwrap()).exits(1).says("admin");
}

#[test]
fn a_log_in_ends_after_thirty_days() {
    let world = World::default().with_stand_in();
    let visitor = Visitor::log_in(&world);
    let ledger = rusqlite::Connection::open(world.state.join("ledger.db")).unwrap();
    let age_by = |days: u32| {
        let older =
            "UPDATE tokens SET record = json_set(record, '$.createdAt', (record ->> 'createdAt') - ? * 86400000)";
        assert_eq!(ledger.execute(older, [days]).unwrap(), 1);
    };
    age_by(29);
    visitor.page("/omp", "No tasks yet");
    age_by(1);
    visitor.page("/omp", STRANGER);
    assert_eq!(visitor.submit("close", &[("id", "omp_1")]).status, 401);
    world.cli(&["token", "list"]).says("no tokens");
}

#[test]
#[ignore = "needs Chromium"]
fn another_port_gets_nothing_of_a_log_in_and_logging_out_ends_every_one() {
    let world = World::default().with_stand_in();
    let mut browser = Browser::visit(&world);
    let held = |browser: &mut Browser| Visitor {
        address: browser.evaluate("location.host").as_str().unwrap().to_owned(),
        token: browser.evaluate("localStorage.token").as_str().unwrap().to_owned(),
    };
    let first = held(&mut browser);
    first.page("/omp", "No tasks yet");

    let dev_server = Site::saying("a worker's page");
    browser.step(json!(["open", format!("{}/omp/", dev_server.url().trim_end_matches('/'))]));
    browser.has("[document.cookie, localStorage.length]", json!(["", 0]));
    let requests = dev_server.requests_with("/omp/");
    assert!(!requests.is_empty() && !requests.concat().to_lowercase().contains("cookie"), "{requests:?}");

    let second = held(browser.log_in(&world));
    browser.click("text=Log out").see("h1", "Log in from the terminal").audit("login");
    for visitor in [first, second] {
        visitor.page("/omp", STRANGER);
    }
    world.cli(&["token", "list"]).says("no tokens");
}

#[test]
#[ignore = "needs Chromium and nginx"]
fn the_page_works_behind_nginx_as_the_manual_sets_it_up() {
    let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = reserved.local_addr().unwrap().port();
    let mut world =
        World::default().with_stand_in().with("LEMON_OMP_WEB_URL", format!("https://build.example.com:{port}"));
    let address = world.listen();
    let made = rcgen::generate_simple_self_signed(["build.example.com".to_owned()]).unwrap();
    world.write("../nginx/cert.pem", made.cert.pem());
    world.write("../nginx/key.pem", made.signing_key.serialize_pem());
    let manual = world.read(project().join("docs/screens.md"));
    let location =
        manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap().replace("127.0.0.1:4040", &address);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
    let tls = "ssl_certificate cert.pem; ssl_certificate_key key.pem;";
    let server = format!("server {{ listen 127.0.0.1:{port} ssl; {tls} {location} }}");
    let config =
        format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}");
    world.write("../nginx/nginx.conf", config);
    drop(reserved);
    let mut nginx = world.program("/usr/sbin/nginx");
    let nginx = nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(world.root().join("nginx")).spawn().unwrap();
    eventually("nginx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());

    let mut browser = Browser::visit(&world);
    world.write("../build.log", "A line of a log.\n".repeat(1000));
    browser.click("text=New task").fill("[name=message]", "sh echo proxied > file").fill("[name=model]", "stand/in");
    browser.step(json!(["upload", "[name=attachments]", world.root().join("build.log")])).see(".chips", "build.log");
    browser.fill("[name=workspace]", world.repo.to_str().unwrap()).press("Enter").see("#prompt", "A line of a log.");
    browser.click("text=Land on").see("#heading", "landed").has("location.protocol", json!("https:"));
    assert_eq!(world.read("file"), "proxied\n");
    assert_eq!(http(&address, "GET /omp", &["Host: other.example.com"], "").status, 403);
    signal(&nginx, Signal::SIGTERM);
    Ran::from(nginx).ok();
}
