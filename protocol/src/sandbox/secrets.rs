//! Taking the log-ins out of a package manager's settings, so that a worker can have the rest.

const SECRET_WORDS: [&str; 8] = ["auth", "token", "passw", "passphrase", "secret", "credential", "key", "username"];

pub fn is_named_like_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Each URL in it loses its `user:password@`.
pub fn without_login(text: &str) -> String {
    let mut parts = text.split("://");
    let mut cleaned = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(|letter: char| letter == '/' || letter.is_whitespace()).next().unwrap_or_default();
        let host_start = authority.rfind('@').map_or(0, |at| at + 1);
        cleaned += "://";
        cleaned += &part[host_start..];
    }
    cleaned
}

/// For INI, TOML and YAML as people write them, with a setting on each line.
pub fn without_secrets(settings: &str) -> String {
    let lines = settings.lines().map(without_login);
    lines.filter(|line| !is_comment(line) && !sets_secret(line)).map(|line| line + "\n").collect()
}

/// An old token is often kept in one.
fn is_comment(line: &str) -> bool {
    line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with(['#', ';'])
}

/// Any name on the line counts, since a TOML table can be written on one.
fn sets_secret(line: &str) -> bool {
    let line = line.replace(": ", "=");
    let Some((names, _last_value)) = line.rsplit_once('=') else { return false };
    names.split('=').filter_map(|before| before.split_whitespace().next_back()).any(is_named_like_secret)
}

#[cfg(test)]
mod tests;
