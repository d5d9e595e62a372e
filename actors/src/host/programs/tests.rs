use super::*;

#[test]
fn a_checkouts_folders_come_last_and_relative_ones_not_at_all() {
    let home = tempfile::tempdir().unwrap();
    for repository in [".git", "app/.git", ".nvm/.git"] {
        std::fs::create_dir_all(home.path().join(repository)).unwrap();
    }
    let home = home.path().display().to_string();
    let variable = format!("{home}/app/.venv/bin:node_modules/.bin:{home}/.nvm/bin::{home}/bin:/usr/bin");
    let search_path = SearchPath { variable: variable.into(), home: Some(home.clone().into()) };
    assert_eq!(search_path.with_projects_last(), *format!("{home}/.nvm/bin:{home}/bin:/usr/bin:{home}/app/.venv/bin"));
}
