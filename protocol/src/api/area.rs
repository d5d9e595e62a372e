//! Where a token or an owner may work.

use super::{Area, Folder, Slug};

const ANYWHERE: &str = "anywhere";
const WORKSPACES: &str = "workspaces";

pub enum AreaKind<'a> {
    Anywhere,
    /// All of them, on each host.
    Workspaces,
    Workspace(Slug),
    Folder(&'a str),
}

impl From<Folder> for Area {
    fn from(folder: Folder) -> Self {
        Self(folder.0)
    }
}

impl From<Slug> for Area {
    fn from(workspace: Slug) -> Self {
        Self(workspace.0)
    }
}

impl Area {
    pub fn anywhere() -> Self {
        Self(ANYWHERE.to_owned())
    }

    pub fn workspaces() -> Self {
        Self(WORKSPACES.to_owned())
    }

    pub fn kind(&self) -> AreaKind<'_> {
        match &**self {
            ANYWHERE => AreaKind::Anywhere,
            WORKSPACES => AreaKind::Workspaces,
            text => text.parse().map_or(AreaKind::Folder(text), AreaKind::Workspace),
        }
    }

    /// In words.
    pub fn list(areas: &[Self]) -> String {
        let describe = |area: &Self| match area.kind() {
            AreaKind::Anywhere => "any folder".to_owned(),
            AreaKind::Workspaces => "the host's workspaces".to_owned(),
            AreaKind::Workspace(name) => format!("the workspace {name}"),
            AreaKind::Folder(folder) => folder.to_owned(),
        };
        let words: Vec<_> = areas.iter().map(describe).collect();
        if words.is_empty() { "no folder".to_owned() } else { words.join(" and ") }
    }
}
