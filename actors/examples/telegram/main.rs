//! A Telegram bot that gives each allowed chat an omp worker of its own.
//!
//! ```sh
//! TELEGRAM_TOKEN=… TELEGRAM_CHATS=12345,-67890 cargo run -p lemon-omp-actors --example telegram -- /src/app
//! ```
//!
//! A message starts a session, steers the one that is open, or answers its question; `/cancel` and `/close` do as they
//! say. Everyone in an allowed chat can approve its commands. `TELEGRAM_API_URL` names another Bot API server.

mod chat;
mod outbox;

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use chat::Chat;
use lemon_omp_actors::api::{ApprovalMode, Folder};
use lemon_omp_actors::{Config, Supervisor, keeper};
use teloxide_core::prelude::*;
use teloxide_core::types::{ChatId, Update};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

fn main() -> Result<(), Box<dyn Error>> {
    keeper::enter();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run())
}

async fn run() -> Result<(), Box<dyn Error>> {
    let variable = |name| std::env::var(name).map_err(|_| format!("set {name}"));
    let mut bot = Bot::new(variable("TELEGRAM_TOKEN")?);
    if let Ok(url) = variable("TELEGRAM_API_URL") {
        bot = bot.set_api_url(url.parse()?);
    }
    let folder = std::fs::canonicalize(std::env::args().nth(1).ok_or("name the folder to work in")?)?;
    let folder: Folder = folder.to_string_lossy().parse()?;
    // By default omp gets none of this process's secrets, the bot's token included.
    let mut config = Config::new(std::env::home_dir().ok_or("set HOME")?.join(".lemon/omp-telegram"));
    config.min_approval_mode = Some(ApprovalMode::Write);
    // A chat's worker has no use for a cloud machine's own credentials.
    config.environment.insert("AWS_EC2_METADATA_DISABLED".into(), "true".into());
    let supervisor = Supervisor::start(config).await?;
    let in_folder = supervisor.operator().bound_to(vec![folder.clone().into()]).await?;

    let mut chats = HashMap::new();
    for id in variable("TELEGRAM_CHATS")?.split(',') {
        let id = ChatId(id.trim().parse()?);
        let (inbox, updates) = mpsc::channel(64);
        let omp = in_folder.for_owner(&format!("telegram:{id}").parse()?)?;
        tokio::spawn(Chat::new(bot.clone(), id, omp, folder.clone()).run(updates));
        chats.insert(id, inbox);
    }
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        () = poll(&bot, &chats) => {}
        _ = tokio::signal::ctrl_c() => {}
        _ = terminate.recv() => {}
    }
    Ok(supervisor.shutdown().await?)
}

/// What comes from any other chat gets no answer.
async fn poll(bot: &Bot, chats: &HashMap<ChatId, mpsc::Sender<Update>>) {
    let mut offset = 0;
    loop {
        let updates = bot.get_updates().offset(offset).timeout(10).await;
        if let Err(error) = &updates {
            eprintln!("cannot get updates: {error}");
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
        for update in updates.unwrap_or_default() {
            offset = update.id.as_offset();
            if let Some(inbox) = update.chat().and_then(|chat| chats.get(&chat.id)) {
                let _ = inbox.send(update).await;
            }
        }
    }
}
