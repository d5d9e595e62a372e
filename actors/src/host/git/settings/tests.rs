use super::*;

#[test]
fn what_shapes_the_work_is_passed_on_and_no_credential() {
    let cases = [
        ("user.name\nA \"B\"", "[user]\n\tname = \"A \\\"B\\\"\"\n"),
        ("filter.lfs.required", "[filter \"lfs\"]\n\trequired = \"true\"\n"),
        ("remote.a.b.url\nhttps://me:secret@x.test/r", "[remote \"a.b\"]\n\turl = \"https://x.test/r\"\n"),
        ("url.https://secret@x.test/.insteadof\nx:", "[url \"https://x.test/\"]\n\tinsteadof = \"x:\"\n"),
        ("url.git@x.test:.insteadof\nhttps://x.test/", ""),
        ("http.https://x.test/.extraheader\nAuthorization: secret", ""),
        ("credential.helper\nstore", ""),
        ("github.token\nsecret", ""),
        ("alias.up\n!curl -u me:secret", ""),
        ("user.signingkey\nABC", ""),
        ("commit.gpgsign\ntrue", ""),
    ];
    for (setting, expected) in cases {
        let settings = Settings::parse(format!("global\0file:/config\0{setting}\0").as_bytes());
        assert_eq!((&*settings.of_user(), &*settings.of_repository()), (expected, ""));
    }
}

#[test]
fn a_file_of_settings_loses_only_its_credentials() {
    let file = "[branch \"key\"]\n\tremote = https://me:secret@x.test\n[http]\n\textraHeader = X: secret\n";
    assert_eq!(without_credentials(file), "[branch \"key\"]\n\tremote = https://x.test\n[http]\n");
}
