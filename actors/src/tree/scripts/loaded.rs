//! The last good definitions of each scope.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::script::{InitFile, Manifest, ScriptScope};

#[derive(Default)]
pub struct Loaded(BTreeMap<ScriptScope, Definitions>);

#[derive(Default)]
pub(super) struct Definitions {
    pub files: Vec<InitFile>,
    pub manifest: Arc<Manifest>,
}

impl Loaded {
    pub(super) fn scope_of(&self, repo: &str) -> ScriptScope {
        self.0.keys().flatten().find(|project| *project == repo).cloned()
    }

    /// `None` where no script is loaded.
    pub fn manifest_of(&self, repo: &str) -> Option<Arc<Manifest>> {
        self.0.get(&self.scope_of(repo)).map(|definitions| definitions.manifest.clone())
    }

    pub(super) fn files(&self, scope: &ScriptScope) -> Option<&[InitFile]> {
        self.0.get(scope).map(|definitions| &*definitions.files)
    }

    pub(super) fn projects(&self) -> Vec<String> {
        self.0.keys().flatten().cloned().collect()
    }

    pub(super) fn of(&mut self, scope: ScriptScope) -> &mut Definitions {
        self.0.entry(scope).or_default()
    }

    pub(super) fn remove(&mut self, scope: &ScriptScope) {
        self.0.remove(scope);
    }
}
