//! What a user's settings for package managers say of the network: their mirrors, and a proxy.

use super::Destination;

/// As in `registry`, `extra-index-url`, `npmRegistryServer`, `NVM_NODEJS_ORG_MIRROR` and `GOPROXY`.
const WORDS: [&str; 6] = ["registr", "index", "mirror", "find-links", "goproxy", "url"];

/// For INI, TOML and YAML as people write them, and for variables as `NAME=VALUE`.
pub fn mirrors_in(settings: &str) -> Vec<Destination> {
    let mut mirrors = Vec::new();
    let mut names_mirror = false;
    for line in settings.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let before_url = line.split("://").next().unwrap_or_default();
        // A line with no name goes on with the list above it.
        if let Some(end) = before_url.rfind(['=', ':']) {
            let name = before_url[..end].to_ascii_lowercase().replace('_', "-");
            names_mirror = WORDS.iter().any(|word| name.contains(word));
        }
        if names_mirror {
            mirrors.extend(urls_in(line).filter_map(Destination::of_url));
        }
    }
    mirrors
}

/// A proxy in there would win over the sandbox's, and cannot be reached from inside.
pub fn without_proxy(settings: &str) -> String {
    let sets_proxy = |line: &str| {
        let name = line.split(['=', ':', ' ']).find(|word| !word.is_empty()).unwrap_or_default();
        let name = name.to_ascii_lowercase().replace(['-', '_', '.', '"'], "");
        ["proxy", "httpproxy", "httpsproxy", "noproxy"].contains(&name.as_str())
    };
    settings.lines().filter(|line| !sets_proxy(line)).map(|line| format!("{line}\n")).collect()
}

fn urls_in(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|letter: char| letter.is_whitespace() || "\"',|".contains(letter));
    words.filter_map(|word| word.find("http://").or_else(|| word.find("https://")).map(|start| &word[start..]))
}
