//! Everything that is sent to one chat, within Telegram's limits.

use std::time::Duration;

use teloxide_core::RequestError;
use teloxide_core::prelude::*;
use teloxide_core::requests::Output;
use teloxide_core::types::{ChatId, InlineKeyboardMarkup, LinkPreviewOptions, MessageId};
use tokio::time::Instant;

/// In UTF-16 units.
const MAX_LENGTH: usize = 4096;

/// Telegram would fetch any address that a model or a file put in the text.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

/// Text is sent with no parse mode, so nothing in it is markup.
pub struct Outbox {
    pub bot: Bot,
    chat: ChatId,
    /// When the next message or edit may go.
    pub free_at: Instant,
}

impl Outbox {
    pub fn new(bot: Bot, chat: ChatId) -> Self {
        Self { bot, chat, free_at: Instant::now() }
    }

    /// All of `text`, in as many messages as that takes. The buttons come with the last, so only after all the rest.
    pub async fn send(&mut self, text: &str, buttons: Option<InlineKeyboardMarkup>) -> Option<MessageId> {
        let (pieces, mut last) = (split(text), None);
        for (number, piece) in (1..).zip(&pieces) {
            let mut request = self.bot.send_message(self.chat, piece).link_preview_options(NO_PREVIEW);
            request.reply_markup = buttons.clone().filter(|_| number == pieces.len()).map(Into::into);
            last = Some(self.paced(request).await?.id);
        }
        last
    }

    pub async fn edit(&mut self, message: MessageId, text: &str) {
        self.paced(self.bot.edit_message_text(self.chat, message, &split(text)[0]).link_preview_options(NO_PREVIEW))
            .await;
    }

    pub async fn remove_buttons(&mut self, message: MessageId) {
        self.paced(self.bot.edit_message_reply_markup(self.chat, message)).await;
    }

    /// One a second in a private chat, twenty a minute in a group, and less if Telegram says so.
    async fn paced<R: Request<Err = RequestError>>(&mut self, request: R) -> Option<Output<R>> {
        loop {
            tokio::time::sleep_until(self.free_at).await;
            let sent = request.send_ref().await;
            self.free_at = Instant::now() + Duration::from_secs(if self.chat.is_user() { 1 } else { 3 });
            match sent {
                Err(RequestError::RetryAfter(pause)) => {
                    self.free_at = self.free_at.max(Instant::now() + pause.duration())
                }
                sent => return sent.inspect_err(|error| eprintln!("cannot write to chat {}: {error}", self.chat)).ok(),
            }
        }
    }
}

fn split(text: &str) -> Vec<String> {
    let (mut pieces, mut length) = (vec![String::new()], 0);
    for character in text.chars() {
        length += character.len_utf16();
        if length > MAX_LENGTH {
            pieces.push(String::new());
            length = character.len_utf16();
        }
        let last = pieces.len() - 1;
        pieces[last].push(character);
    }
    pieces
}
