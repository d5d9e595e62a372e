use core::net::IpAddr;

use super::*;
use crate::api::Network;

const PUBLIC: &str = "93.184.216.34";
const OWN: &str = "93.184.216.35";

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn destination(text: &str) -> Destination {
    let (host, port) = text.rsplit_once(':').unwrap();
    Destination::new(host, port.parse().unwrap()).unwrap()
}

fn rules(mode: Network, listed: &str) -> Rules {
    let listed = listed.split_whitespace().map(|entry| entry.parse().unwrap()).collect();
    Rules { mode, listed, mirrors: Vec::new() }
}

fn judge(rules: &Rules, asked: &str, resolved: &str) -> Result<Verdict, Refusal> {
    let own = [address(OWN)];
    let verdict = rules.judge_name(&destination(asked), &own);
    if let Verdict::Refuse(refusal) = verdict {
        return Err(refusal);
    }
    rules.judge_addresses(&destination(asked), &[address(resolved)], &own)?;
    Ok(verdict)
}

#[test]
fn every_form_of_an_address_is_in_its_zone() {
    let cases = [
        (Zone::Public, "8.8.8.8 172.15.0.1 172.32.0.1 100.63.0.1 100.128.0.1 223.0.0.1 2606:4700::1"),
        (Zone::Public, "::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1"),
        (Zone::ThisHost, "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
        (Zone::ThisHost, "93.184.216.35 ::ffff:93.184.216.35"),
        (Zone::Private, "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 100.127.0.1 198.18.0.1"),
        (Zone::Private, "fc00::1 fd12::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:101::"),
        (Zone::Reserved, "169.254.1.1 224.0.0.1 240.0.0.1 255.255.255.255 192.0.0.1"),
        (Zone::Reserved, "fe80::1 ff02::1 ::10.0.0.1 ::ffff:0:a00:1 64:ff9b:1::a00:1 2001::1"),
        (Zone::Metadata, "169.254.169.254 169.254.170.2 168.63.129.16 100.100.100.200 fd00:ec2::254"),
        (Zone::Metadata, "::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::"),
    ];
    for (zone, addresses) in cases {
        for text in addresses.split(' ') {
            assert_eq!(Zone::of(address(text), &[address(OWN)]), zone, "{text}");
            let refusal = judge(&rules(Network::Public, ""), "example.com:80", text).err();
            assert_eq!(refusal.is_none(), zone == Zone::Public, "{text}");
            if let Some(refusal) = refusal {
                let cured = rules(Network::Public, &refusal.cure());
                assert_eq!(judge(&cured, "example.com:80", text), Ok(Verdict::Allow), "{refusal}");
            }
        }
    }
}

#[test]
fn a_host_has_one_spelling_and_no_odd_characters() {
    for written in ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "[::ffff:7f00:1]"] {
        assert_eq!(Destination::new(written, 80), Some(destination("127.0.0.1:80")), "{written}");
    }
    assert_eq!(destination("Bücher.EXAMPLE.:443").to_string(), "xn--bcher-kva.example:443");
    for written in ["", ".", "a..b", "a b", "a\"b", "a\u{1b}b", "a@b", "[fe80::1%eth0]", &"a.".repeat(200)] {
        assert_eq!(Destination::new(written, 80), None, "{written}");
    }
    assert_eq!(Destination::new("example.com", 0), None);
}

#[test]
fn an_entry_opens_only_as_much_as_it_says() {
    let cases = [
        ("db.corp", "db.corp:5432", "10.0.0.5", true),
        ("db.corp", "db.corp:5432", "127.0.0.1", false),
        ("db.corp", "db.corp:5432", OWN, false),
        ("db.corp", "other.corp:5432", "10.0.0.5", false),
        ("db.corp:5432", "db.corp:5432", "127.0.0.1", true),
        ("db.corp:5432", "db.corp:22", "10.0.0.5", false),
        ("db.corp:80", "db.corp:80", "169.254.169.254", false),
        ("*.corp", "db.corp:80", "10.0.0.5", false),
        ("10.0.0.0/24", "db.corp:80", "10.0.0.5", true),
        ("10.0.0.0/24", "db.corp:80", "64:ff9b::a00:5", true),
        ("10.0.0.0/24", "db.corp:80", "10.0.1.5", false),
        ("10.0.0.0/24:443", "db.corp:80", "10.0.0.5", false),
        ("100.64.0.0/10", "db.corp:80", "100.100.100.200", false),
        ("localhost:5432", "127.0.0.1:5432", "127.0.0.1", true),
        ("localhost:22", "[::1]:22", "::1", true),
        ("127.0.0.1:5432", "localhost:5432", "127.0.0.1", true),
        ("127.0.0.1:5432", "localhost:5433", "127.0.0.1", false),
    ];
    for (listed, asked, resolved, is_open) in cases {
        assert_eq!(judge(&rules(Network::Public, listed), asked, resolved).is_ok(), is_open, "{listed} {asked}");
    }
}

#[test]
fn only_the_open_addresses_of_a_name_are_dialled() {
    let mixed = [address("127.0.0.1"), address(PUBLIC), address("10.0.0.1")];
    let open = rules(Network::Public, "").judge_addresses(&destination("example.com:80"), &mixed, &[]);
    assert_eq!(open, Ok(vec![address(PUBLIC)]));
    assert!(rules(Network::Public, "").judge_for_proxy(&destination("example.com:80"), &mixed, &[]).is_err());
}

#[test]
fn under_ask_and_none_an_unlisted_name_is_stopped_before_its_look_up() {
    let listed = "example.com *.example.org:443 93.184.216.0/24";
    let [ask, none] = [Network::Ask, Network::None].map(|mode| rules(mode, listed));
    for asked in ["EXAMPLE.com.:22", "a.b.example.org:443", "93.184.216.34:80"] {
        assert_eq!(ask.judge_name(&destination(asked), &[]), Verdict::Allow, "{asked}");
        assert_eq!(none.judge_name(&destination(asked), &[]), Verdict::Allow, "{asked}");
    }
    for asked in ["a.example.com:80", "example.org:443", "badexample.org:443", "a.example.org:80", "8.8.8.8:53"] {
        assert_eq!(ask.judge_name(&destination(asked), &[]), Verdict::Ask, "{asked}");
        assert!(matches!(none.judge_name(&destination(asked), &[]), Verdict::Refuse(_)), "{asked}");
    }
    for asked in ["10.0.0.1:80", "app.localhost:80"] {
        assert!(matches!(ask.judge_name(&destination(asked), &[]), Verdict::Refuse(_)), "{asked}");
    }
}

#[test]
fn a_mirror_counts_as_a_public_host() {
    let with_mirror = |mode| Rules { mirrors: vec![destination("npm.corp:443")], ..rules(mode, "") };
    assert_eq!(judge(&with_mirror(Network::Public), "npm.corp:443", "10.0.0.5"), Ok(Verdict::Allow));
    assert_eq!(judge(&with_mirror(Network::Ask), "npm.corp:443", "10.0.0.5"), Ok(Verdict::Ask));
    assert!(judge(&with_mirror(Network::None), "npm.corp:443", "10.0.0.5").is_err());
    assert!(judge(&with_mirror(Network::Public), "npm.corp:22", "10.0.0.5").is_err());
}

#[test]
fn a_private_name_is_not_left_to_the_hosts_proxy_unless_it_is_listed() {
    let rules = rules(Network::Public, "wiki");
    for (asked, is_open) in
        [("example.com:80", true), ("wiki:80", true), ("metadata:80", false), ("metadata.google.internal:80", false)]
    {
        assert_eq!(rules.judge_for_proxy(&destination(asked), &[], &[]).is_ok(), is_open, "{asked}");
    }
}

#[test]
fn a_local_service_needs_a_loopback_address_and_a_port() {
    let listed =
        rules(Network::Public, "localhost:5432 127.0.0.1:5432 [::1]:6379 127.0.0.1 10.0.0.1:80 example.com:81");
    let rules = Rules { mirrors: vec![destination("127.0.0.1:4873")], ..listed };
    assert_eq!(rules.local_services(), ["127.0.0.1:4873", "localhost:5432", "[::1]:6379"].map(destination));
}

#[test]
fn an_entry_reads_back_as_written_and_a_slip_is_named() {
    for text in ["a.example", "*.example.com:443", "10.0.0.1:80", "10.0.0.0/8:80", "::1", "[::1]:80", "[fd00::/8]:80"] {
        assert_eq!(text.parse::<ListedHost>().unwrap().to_string(), text);
    }
    let slips = [
        ("https://example.com", "is a URL"),
        ("*", "set network to public"),
        ("example.com:0", "from 1 to 65535"),
        ("example.com:http", "from 1 to 65535"),
        ("10.1.2.3/8", "write 10.0.0.0/8"),
        ("10.1", "must be a name"),
        ("10.0.0.*", "must be a name"),
        ("example.com/path", "must be a name"),
        ("a.*.com", "must be a name"),
        (".example.com", "must be a name"),
        ("", "must be a name"),
    ];
    for (text, words) in slips {
        let error = text.parse::<ListedHost>().unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn mirrors_are_found_in_each_tools_settings_and_other_urls_are_not() {
    let cases = [
        ("registry=http://a:1/\n@my:registry=https://u:p@b/\nhttps-proxy=http://c:3\n;registry=http://d", "a:1 b:443"),
        ("[global]\nextra-index-url =\n  http://a/s\n  http://b/s\nproxy = http://c\n", "a:80 b:80"),
        ("[source.own]\nregistry = \"sparse+http://127.0.0.1:9/\"\n[http]\nproxy = \"http://c\"", "127.0.0.1:9"),
        ("[registries]\nown = { index = \"sparse+https://a/\" }", "a:443"),
        ("npmRegistryServer: \"http://a\"\nhttpProxy: \"http://c\"", "a:80"),
        ("GOPROXY=http://a,http://b|direct\nHTTP_PROXY=http://c\nPIP_FIND_LINKS=http://d", "a:80 b:80 d:80"),
    ];
    for (settings, expected) in cases {
        assert_eq!(mirrors_in(settings), expected.split(' ').map(destination).collect::<Vec<_>>(), "{settings}");
    }
}

#[test]
fn a_package_managers_own_proxy_is_taken_out_and_its_mirror_stays() {
    let kept = "registry=http://proxy.example\nGOPROXY=http://a\n[http]\n";
    let proxies = "https-proxy=http://p\n  proxy = \"p\"\nhttpProxy: p\nhttp.proxy = 'p'\nproxy \"p\"\nnoproxy=a";
    assert_eq!(without_proxy(&format!("{kept}{proxies}")), kept);
}

#[test]
fn the_notice_of_a_refusal_gives_its_destination_back() {
    for asked in ["example.com:443", "[2001:db8::1]:22"] {
        assert_eq!(Refusal::destination_in(&Refusal::not_approved(&destination(asked)).to_string()), Some(asked));
    }
    assert_eq!(Refusal::destination_in("Connecting to example.com:443"), None);
}
