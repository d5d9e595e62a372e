//! A file that is sent inside a prompt.

const OPENING: &str = "\n\n<attachment name=";

/// What follows the prompt for one file.
pub fn block(name: &str, body: &str) -> String {
    format!("{OPENING}{name:?}>\n{}\n</attachment>", body.trim_end())
}

/// What the person wrote. An attached log may hold secrets, so only this goes into a commit or a pull request.
pub fn own_words(prompt: &str) -> &str {
    prompt.split_once(OPENING).map_or(prompt, |(words, _)| words)
}
