use super::*;

#[test]
fn mirrors_stay_and_log_ins_go() {
    let cases = [
        ("registry=https://ann:p@ss@npm.test/a@b\n//npm.test/:_authToken=s\n", "registry=https://npm.test/a@b\n"),
        ("_auth = c2VjcmV0==\r\nfund=false\r\n", "fund=false\n"),
        ("\u{feff}; _authToken is s\n", ""),
        (
            "[global]\nextra =\n  https://s@a.test https://u:s@b.test\n",
            "[global]\nextra =\n  https://a.test https://b.test\n",
        ),
        ("[registries]\nown = { index = \"i\", token = \"s\" }\n", "[registries]\n"),
        ("[registry]\ntoken = \"s\"\n[build]\njobs = 2", "[registry]\n[build]\njobs = 2\n"),
        ("npmAuthToken: s\nnodeLinker: pnp\n", "nodeLinker: pnp\n"),
        ("index-url = https://keys.test/simple\n", "index-url = https://keys.test/simple\n"),
    ];
    for (settings, expected) in cases {
        assert_eq!(without_secrets(settings), expected);
    }
}
