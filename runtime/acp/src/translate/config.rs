//! The modes and options that an editor offers in its menus.

use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::v1::schema::{
    SessionConfigOptionCategory as Category, SessionConfigSelectOption as MenuItem,
};
use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{ApprovalMode, Model, Snapshot, Thinking};

pub const MODEL: &str = "model";
pub const THINKING: &str = "thinking";
pub const MODE: &str = "mode";

const MODES: [(ApprovalMode, &str, &str); 3] = [
    (ApprovalMode::AlwaysAsk, "Always ask", "Asks before commands and before writes"),
    (ApprovalMode::Write, "Allow writes", "Asks before commands"),
    (ApprovalMode::Yolo, "Allow everything", "Never asks"),
];

pub fn modes(session: &Snapshot) -> Option<acp::SessionModeState> {
    let modes =
        MODES.map(|(mode, name, about)| acp::SessionMode::new(mode.as_str(), name).description(about.to_owned()));
    Some(acp::SessionModeState::new(session.approval_mode?.as_str(), modes.into()))
}

pub fn options(session: &Snapshot, models: &[Model]) -> Vec<acp::SessionConfigOption> {
    let mut options = Vec::new();
    if let Some(current) = session.approval_mode {
        let items = MODES.map(|(mode, name, about)| MenuItem::new(mode.as_str(), name).description(about.to_owned()));
        options.push(menu(MODE, "Approvals", Category::Mode, current.as_str(), items.into()));
    }
    if let Some(current) = &session.model {
        options.push(menu(MODEL, "Model", Category::Model, current, models.iter().map(model_item).collect()));
    }
    let current = session.thinking.as_deref().unwrap_or("off");
    let levels = Thinking::WORDS.iter().map(|level| MenuItem::new(*level, *level)).collect();
    options.push(menu(THINKING, "Thinking", Category::ThoughtLevel, current, levels));
    options
}

fn model_item(model: &Model) -> MenuItem {
    MenuItem::new(model.selector.to_string(), model.selector.to_string()).description(phrases::price(model))
}

/// The current value is added if `items` lack it.
fn menu(
    id: &'static str,
    name: &'static str,
    category: Category,
    current: &str,
    mut items: Vec<MenuItem>,
) -> acp::SessionConfigOption {
    if !items.iter().any(|item| &*item.value.0 == current) {
        items.insert(0, MenuItem::new(current.to_owned(), current));
    }
    acp::SessionConfigOption::select(id, name, current.to_owned(), items).category(Some(category))
}
