use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::*;

struct Host {
    _folder: tempfile::TempDir,
    root: PathBuf,
    config: Config,
}

impl Host {
    fn new(variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let mut config = Config::new(root.join("state"));
        let variable =
            |(name, value): &(&str, &str)| (name.into(), value.replace("ROOT", root.to_str().unwrap()).into());
        config.environment = [("HOME", "ROOT/home")].iter().chain(variables).map(variable).collect();
        Self { _folder: folder, root, config }
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.place(name), text).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        symlink(self.root.join(target), self.place(name)).unwrap();
    }

    fn fill(&self) -> io::Result<Mirror> {
        let workspace = self.root.join("home/src/app");
        let mut mirror = Mirror::new(&self.config, &self.root.join("private"), &workspace);
        fill(&mut mirror, &self.config, &workspace)?;
        Ok(mirror)
    }

    fn inside(&self, place: &str) -> String {
        fs::read_to_string(self.root.join("private").join(place)).unwrap_or_default()
    }
}

#[test]
fn the_set_up_is_found_wherever_the_variables_have_moved_it() {
    let moves = [
        ("PI_CODING_AGENT_DIR", "ROOT/agent", "agent/RULES.md", ".omp/agent/RULES.md"),
        ("PI_CONFIG_DIR", ".other", "home/.other/agent/RULES.md", ".omp/agent/RULES.md"),
        ("OMP_PROFILE", "work", "home/.omp/profiles/work/agent/RULES.md", ".omp/agent/RULES.md"),
        ("XDG_DATA_HOME", "ROOT/data", "data/omp/plugins/package.json", ".omp/plugins/package.json"),
        ("CLAUDE_CONFIG_DIR", "ROOT/claude", "claude/CLAUDE.md", ".claude/CLAUDE.md"),
        ("PI_CONFIG_FILES", "~/more.yml", "home/more.yml", ".omp/overlay-0.yml"),
    ];
    for (variable, value, file, place) in moves {
        let host = Host::new(&[(variable, value)]);
        host.write(file, "{\"a\":1}");
        host.fill().unwrap();
        assert_eq!(host.inside(place), "{\"a\":1}", "{variable}");
    }
}

#[test]
fn links_and_imports_are_followed_but_never_to_keys() {
    let host = Host::new(&[]);
    let shown = ["dotfiles/skills/a/SKILL.md", "elsewhere/b/SKILL.md", "home/notes/style.md", "home/src/AGENTS.md"];
    let kept_out =
        ["home/.ssh/id", "home/.omp/agent/models.yml", "home/.omp/agent/agent.db", "home/token", "home/diary.md"];
    for name in shown.iter().chain(&kept_out).chain(&["dotfiles/skills/a/.env"]) {
        host.write(name, "text");
    }
    host.write("home/.omp/agent/AGENTS.md", "See @~/notes/style.md, and @models.yml or @../../token.");
    host.link("home/.omp/agent/skills", "dotfiles/skills");
    host.link("dotfiles/skills/b", "elsewhere/b");
    host.link("dotfiles/skills/home", "home");
    host.link("dotfiles/skills/models", "home/.omp/agent/models.yml");
    host.link("dotfiles/skills/key", "home/.ssh/id");
    host.link("home/.omp/agent/RULES.md", "home/src/app/planted.md");
    host.write("home/src/app/planted.md", "@~/diary.md");
    host.link("home/src/CLAUDE.md", "home/token");
    host.link("home/src/app/rules/planted", "home/token");
    host.link("home/.omp/agent/rules", "home/src/app/rules");

    let mirror = host.fill().unwrap();
    let real: Vec<_> = mirror.readable.iter().map(|path| path.canonicalize().unwrap()).collect();
    let is_readable = |name: &&str| real.iter().any(|path| host.root.join(name).starts_with(path));
    assert!(shown.iter().all(is_readable) && !kept_out.iter().any(is_readable), "{real:#?}");
    assert_eq!(mirror.hidden, [host.root.join("dotfiles/skills/a/.env")].into());
    assert_eq!(host.inside("notes/style.md"), "text");
}

#[test]
fn settings_lose_their_keys_and_nothing_else() {
    let host = Host::new(&[]);
    host.write(
        "home/.omp/agent/config.yml",
        "auth: {broker: {url: 'https://b', token: KEY}}\n\
         searxng:\n  endpoint: https://u:KEY@s\n  token: >\n    KEY\n  basicPassword: 1234\n\
         hindsight.apiToken: KEY # KEY\n\
         defaultThinkingLevel: off\n\
         compaction: {thresholdTokens: 9, share: 0.5}\n\
         secrets: {enabled: true}\n\
         tools: {approval: {get_token: deny}}\n",
    );
    let servers = json!({
        "plain": {"command": "npx", "args": ["-y", "@scope/server"], "env": {}},
        "variable": {"command": "a", "env": {"A": "KEY"}},
        "header": {"url": "https://a", "headers": {"X": "KEY"}},
        "flag": {"command": "a", "args": ["--api-key", "KEY"]},
        "address": {"command": "a", "args": ["postgres://u:KEY@db"]},
        "path": {"url": "https://a/KEY4567890123456789012/mcp"},
    });
    host.write("home/.omp/agent/mcp.json", &json!({"mcpServers": servers}).to_string());
    host.write("home/.omp/agent/secrets.yml", "- {type: plain, content: KEY}\n- {type: regex, content: 'k-.*'}");
    host.write("home/.claude/settings.json", r#"{"env": {"A": "KEY"}, "enabledPlugins": {"a-key": true}}"#);
    host.fill().unwrap();

    let inside = |place| serde_json::from_str::<Value>(&host.inside(place)).unwrap();
    let expected = json!({
        "searxng": {},
        "defaultThinkingLevel": "off",
        "compaction": {"thresholdTokens": 9, "share": 0.5},
        "secrets": {"enabled": true},
        "tools": {"approval": {"get_token": "deny"}},
    });
    assert_eq!(inside(".omp/agent/config.yml"), expected);
    assert_eq!(inside(".omp/agent/mcp.json"), json!({"mcpServers": {"plain": servers["plain"]}}));
    assert_eq!(inside(".omp/agent/secrets.yml"), json!([{"type": "regex", "content": "k-.*"}]));
    assert_eq!(inside(".claude/settings.json"), json!({"enabledPlugins": {"a-key": true}}));

    host.write("home/.omp/agent/config.yml", "tools: [");
    assert!(host.fill().is_err_and(|error| error.to_string().contains("config.yml")));
}

#[test]
fn a_wrapper_brings_omp_its_packages_and_its_bun() {
    let host = Host::new(&[("PATH", "ROOT/bun/bin")]);
    let programs = [
        ("wrapper", "#!/nowhere/sh\nexec omp \"$@\""),
        ("bun/global/node_modules/@scope/omp/cli.js", "#!/nowhere/env bun\n"),
        ("bun/bin/bun", "a binary"),
    ];
    for (name, text) in programs {
        host.write(name, text);
        fs::set_permissions(host.root.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    host.link("bun/bin/omp", programs[1].0);
    let expected = ["wrapper", "bun/bin/omp", "bun/bin/bun", "bun/global/node_modules"];
    assert_eq!(
        installation::paths(&host.config, &host.root.join("wrapper")),
        expected.map(|name| host.root.join(name)).into()
    );
}
