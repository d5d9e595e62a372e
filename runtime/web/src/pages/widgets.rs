//! Pieces that several pages have.

use lemon_omp_present::phrases;
use lemon_omp_present::tone::Tone;
use lemon_omp_protocol::api::Error;
use maud::{Markup, html};

/// As they are written, since one may begin with a path or a name.
pub fn error_sentences(error: &Error) -> Markup {
    html! { @for line in phrases::error_lines(error) { p { (with_code(&line)) } } }
}

/// What stands between backticks becomes code.
pub fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn tone_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Warn => "warn",
        Tone::Busy => "busy",
        Tone::Quiet => "plain",
    }
}

pub fn pill(tone: Tone, words: &str) -> Markup {
    html! { span.pill.(tone_class(tone)) { (words) } }
}

/// Whether a link to it leaves for another site, and runs nothing here.
pub fn is_outside(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

pub fn outside_link(url: &str, text: &str) -> Markup {
    html! { a href=[is_outside(url).then_some(url)] rel="noreferrer" target="_blank" { (text) } }
}

/// Its id holds its subject's, so that no update turns it into a form about something else.
pub fn form(action: &str, subject: &str, fields: Markup) -> Markup {
    html! {
        form id={ (action) "-" (subject) } method="post" action={ "/omp/do/" (action) } {
            input type="hidden" name="id" value=(subject);
            (fields)
        }
    }
}

/// A button that opens `content` over the page, for an action that needs a second thought or has options.
pub fn dialog(id: &str, label: &str, heading: &str, content: Markup) -> Markup {
    html! {
        button id={ "open-" (id) } popovertarget=(id) { (label) }
        div.card.dialog id=(id) popover role="dialog" aria-label=(heading) {
            div.spread { h2 { (heading) } button.quiet popovertarget=(id) popovertargetaction="hide" { "Not now" } }
            (content)
        }
    }
}

pub fn field(label: &str, name: &str, placeholder: &str) -> Markup {
    html! { label { (label) input name=(name) placeholder=(placeholder) autocapitalize="none"; } }
}

/// A labelled menu whose first choice leaves the field blank.
pub fn menu(label: &str, name: &str, blank: &str, words: &[&str]) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { (blank) }
                @for word in words { option { (word) } }
            }
        }
    }
}

pub fn switch(label: &str, name: &str, is_on: bool, help: &str) -> Markup {
    html! {
        label.switch {
            input type="checkbox" name=(name) value="true" checked[is_on]; span { (label) " " small { (help) } }
        }
    }
}

/// The script adds pasted files to it, and lists what it holds.
pub fn attachments() -> Markup {
    html! {
        div.attachments {
            label.attach { input.unseen type="file" name="attachments" multiple; "Attach…" }
            ul.chips data-part {}
        }
    }
}
