//! What a command's variables become: those that it tells a daemon, and those that a daemon which it starts keeps.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use lemon_omp_actors::ids;
use lemon_omp_protocol::api::wire::{CallerEnvironment, Shell};
use nix::libc;

use crate::table::{Definition, Extent, PREFIX};

/// Read by clients, before there is a file to read, or by our own programs.
const NOT_SETTINGS: &str = "LEMON_OMP_STATE_DIR LEMON_OMP_URL LEMON_OMP_TOKEN LEMON_OMP_OWNER LEMON_OMP_BRIDGE_SETUP";

/// They describe the user and the machine, and no project.
const NEUTRAL: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR XDG_* LEMON_* PI_* OMP_* BUN_* RUST_LOG \
    RUST_BACKTRACE HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy SSL_CERT_FILE \
    SSL_CERT_DIR NODE_EXTRA_CA_CERTS GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM AWS_EC2_METADATA_DISABLED";

/// How omp reaches its providers. A pattern such as `*_API_KEY` would also take a project's own secrets.
const PROVIDERS: &str = "AI_GATEWAY_* ALIBABA_* ANTHROPIC_* AWS_ACCESS_KEY_ID AWS_BEARER_TOKEN_BEDROCK AWS_DEFAULT_REGION \
    AWS_PROFILE AWS_REGION AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AZURE_OPENAI_* BASETEN_* CEREBRAS_* CLAUDE_CODE_USE_* \
    CLOUDFLARE_AI_GATEWAY_* COPILOT_* CURSOR_ACCESS_TOKEN CURSOR_API_KEY DEEPINFRA_* DEEPSEEK_* FIREWORKS_* GEMINI_* \
    GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_* GROQ_* HF_TOKEN HUGGINGFACE_* KILO_* KIMI_* LITELLM_* LLAMA_CPP_* \
    LM_STUDIO_* MINIMAX_* MISTRAL_* MOONSHOT_* NANO_GPT_* NOVITA_* NVIDIA_API_KEY OLLAMA_* OPENAI_* OPENCODE_* \
    OPENROUTER_* PERPLEXITY_* QIANFAN_* QWEN_* SILICONFLOW_* SYNTHETIC_* TOGETHER_* VENICE_* VERCEL_AI_GATEWAY_* VLLM_* \
    XAI_* XIAOMI_* ZAI_* ZENMUX_* ZHIPU_*";

fn is_among(patterns: &str, name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    patterns.split(' ').any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    })
}

pub(crate) fn is_for_provider(name: &OsStr) -> bool {
    is_among(PROVIDERS, name)
}

/// Whether it is named like a setting, though it may be misspelt.
pub(crate) fn is_meant_as_setting(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes()) && !is_among(NOT_SETTINGS, name)
}

/// All that a daemon which is started on demand gets. Work that has no command behind it runs with these.
pub fn for_daemon(all: impl Iterator<Item = (OsString, OsString)>) -> impl Iterator<Item = (OsString, OsString)> {
    all.filter(|(name, _)| is_among(NEUTRAL, name) || is_for_provider(name))
}

/// The path that this program was run by, so call it before leaving the first folder. Unlike `current_exe`, it leads to
/// the new program once an upgrade has replaced the file or moved a link.
pub fn installed_program() -> io::Result<PathBuf> {
    // SAFETY: it only reads what the kernel gave this process at its start.
    let address = unsafe { libc::getauxval(libc::AT_EXECFN) };
    if address == 0 {
        return std::env::current_exe();
    }
    // SAFETY: that entry is the address of a C string which lasts as long as the process.
    let name = unsafe { CStr::from_ptr(address as *const libc::c_char) };
    std::path::absolute(OsStr::from_bytes(name.to_bytes()))
}

/// A setting's text as a daemon is told it. Any but a limit may be a secret, so only its digest goes.
pub(crate) fn as_told(setting: Option<&Definition>, text: &str) -> String {
    match setting {
        Some(Definition { extent: Extent::Limit, .. }) => text.to_owned(),
        _ => ids::digest(text),
    }
}

/// Of this process, with those `added` by flags. Only a daemon of the same user is given all its variables.
pub fn surroundings(is_own_daemon: bool, added: &BTreeMap<OsString, OsString>) -> CallerEnvironment {
    let own = std::env::vars_os().filter(|(name, _)| !added.contains_key(name));
    let variables: Vec<_> = own.chain(added.clone()).collect();
    let mut settings = BTreeMap::new();
    for (name, text) in variables.iter().filter(|(name, _)| is_meant_as_setting(name)) {
        let name = name.to_string_lossy();
        let text = text.to_string_lossy();
        if !text.trim().is_empty() {
            settings.insert(name.to_string(), as_told(Definition::named(&name), text.trim()));
        }
    }
    let shell = is_own_daemon.then(|| Shell { folder: current_folder(), variables });
    CallerEnvironment { settings, shell }
}

/// A folder that is gone, or that JSON cannot name, starts no relative path.
fn current_folder() -> PathBuf {
    match std::env::current_dir() {
        Ok(folder) if folder.to_str().is_some() => folder,
        _ => "/".into(),
    }
}
