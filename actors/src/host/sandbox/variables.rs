//! The variables that a confined program gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use lemon_omp_protocol::sandbox::{VariablePattern, is_named_like_secret, without_login};

use crate::host::Config;
use crate::host::config::matches;

/// docs/security.md has the same list.
const HARMLESS: &str = "PATH USER LOGNAME SHELL TERM COLORTERM NO_COLOR CI LANG LANGUAGE LC_* TZ EDITOR VISUAL PAGER \
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS PKG_CONFIG_PATH LD_LIBRARY_PATH RUSTFLAGS RUST_BACKTRACE RUST_LOG \
    RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL CARGO_BUILD_JOBS CARGO_INCREMENTAL NODE_ENV NODE_OPTIONS COREPACK_NPM_REGISTRY \
    NPM_CONFIG_REGISTRY npm_config_registry PYENV_VERSION PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PIP_INDEX_URL \
    PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_DISABLE_PIP_VERSION_CHECK UV_DEFAULT_INDEX UV_INDEX_URL GOFLAGS GOPROXY \
    GOPRIVATE GOTOOLCHAIN GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_CONFIG_NOSYSTEM \
    AWS_EC2_METADATA_DISABLED BUN_JSC_*";

/// Each names a file or folder, which can then be read.
pub const OF_PATHS: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO \
    CARGO_HTTP_CAINFO PIP_CERT RUSTUP_HOME PYENV_ROOT RBENV_ROOT NVM_DIR VOLTA_HOME ASDF_DATA_DIR MISE_DATA_DIR GOROOT \
    JAVA_HOME ANDROID_HOME DOTNET_ROOT VIRTUAL_ENV PLAYWRIGHT_BROWSERS_PATH";

pub fn harmless(config: &Config) -> BTreeMap<OsString, OsString> {
    let patterns: Vec<_> = HARMLESS.split(' ').chain(OF_PATHS.split(' ')).collect();
    // Some terminals and SSH set-ups pass secrets as `LC_…`.
    let is_smuggled = |name: &OsStr| matches(name, &["LC_*"]) && is_named_like_secret(&name.to_string_lossy());
    let listed = config.worker_environment().filter(|(name, _)| matches(name, &patterns) && !is_smuggled(name));
    let cleaned = |value: &OsString| value.to_str().map_or(value.clone(), |text| without_login(text).into());
    let mut variables: BTreeMap<_, _> = listed.map(|(name, value)| (name.clone(), cleaned(value))).collect();
    // Root's tar gives each file its owner from the archive, which it has no right to do here.
    variables.insert("TAR_OPTIONS".into(), "--no-same-owner".into());
    variables
}

/// Those that the operator has asked for.
pub fn named(config: &Config) -> Vec<(OsString, OsString)> {
    let patterns: Vec<_> = config.sandbox.variables.iter().map(VariablePattern::as_str).collect();
    let listed = config.worker_environment().filter(|(name, _)| matches(name, &patterns));
    listed.map(|(name, value)| (name.clone(), value.clone())).collect()
}
