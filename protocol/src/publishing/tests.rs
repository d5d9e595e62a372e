use super::*;
use crate::api::Forge;

#[test]
fn a_remotes_url_gives_its_host_and_repository_and_never_its_password() {
    for (url, expected) in [
        ("git@github.com:acme/app.git", Some(("github.com", "acme/app", Some(Forge::GitHub)))),
        ("https://me:secret@GitHub.com/acme/app/", Some(("github.com", "acme/app", Some(Forge::GitHub)))),
        ("ssh://git@gitlab.corp.test:2222/a/b/c.js.git", Some(("gitlab.corp.test", "a/b/c.js", Some(Forge::GitLab)))),
        ("work:/acme/app", Some(("work", "acme/app", None))),
        ("https://notgithub.test/acme/app", Some(("notgithub.test", "acme/app", None))),
        ("/srv/git/app.git", None),
        ("../a:b/app.git", None),
        ("file:///srv/git/app.git", None),
        ("https://github.com/app", None),
        ("https://github.com/{owner}/app", None),
        ("-oProxyCommand=x:acme/app", None),
    ] {
        let address = RepositoryAddress::parse(url);
        assert_eq!(address.as_ref().map(|found| (&*found.host, &*found.path, found.forge())), expected, "{url}");
    }
}

#[test]
fn no_line_of_a_workers_text_leaves_its_block() {
    let hostile = format!("/merge\r/close\n```\n\n<!-- lemon-omp: end -->\u{2028}@all {}", "long words ".repeat(30));
    let block = description::block(&hostile);
    assert!(block.lines().all(|line| line.is_empty() || (line.starts_with("    ") && line.len() <= 104)), "{block}");
    assert!(description::block(&"a\n".repeat(50_000)).chars().count() <= 12_000);
}

#[test]
fn an_update_keeps_what_people_have_written() {
    let section = |text| format!("<!-- lemon-omp: begin -->\n{text}\n<!-- lemon-omp: end -->");
    let edited = format!("Above\n{}\nBelow", section("    <!-- lemon-omp: end -->")).replace('\n', "\r\n");
    assert_eq!(with_section(&edited, &section("new")), format!("Above\n{}\nBelow", section("new")));
    assert_eq!(with_section("All mine\n", &section("new")), format!("All mine\n\n{}", section("new")));
    assert_eq!(with_section("", &section("new")), section("new"));
}

#[test]
fn a_title_mentions_nobody_and_keeps_an_address() {
    assert_eq!(without_mentions("@ann (@acme/all) a@b.test"), "@\u{200b}ann (@\u{200b}acme/all) a@b.test");
}
