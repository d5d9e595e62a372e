//! The model's questions, each with the form that answers it.

use lemon_omp_protocol::api::{Question, QuestionOption, Snapshot};
use maud::{Markup, html};

use super::{Page, markdown};

impl Page {
    pub(super) fn questions<'s>(&self, sessions: impl IntoIterator<Item = &'s Snapshot>) -> Markup {
        html! {
            div #questions {
                @for session in sessions {
                    @if let Some(question) = &session.question { (self.question(session, question)) }
                }
            }
        }
    }

    fn question(&self, session: &Snapshot, question: &Question) -> Markup {
        let has_options = !question.options.is_empty();
        let fields = html! {
            input type="hidden" name="id" value=(session.id);
            input type="hidden" name="question" value=(question.id);
            @for (number, option) in (1..).zip(&question.options) { (option_field(number, option, question.multi)) }
            label {
                @if has_options { "Your own words, with or without an option" } @else { "Your answer" }
                input name="answer" data-draft autocomplete="off" required[!has_options];
            }
            div.buttons {
                button.primary data-guarded { "Answer" }
                @if session.is_parked_on_question() { small { "It is parked until you answer" } }
            }
        };
        html! {
            article.card.question id=(question.id) {
                h2 { (question.heading()) }
                p.muted { (self.asker(&session.id)) }
                (markdown::render(&question.text))
                form id={ "answer-" (question.id) } method="post" action="/omp/do/answer" { (fields) }
            }
        }
    }
}

/// None is ticked beforehand, not even the one that the model recommends.
fn option_field(number: usize, option: &QuestionOption, is_multi: bool) -> Markup {
    html! {
        label.switch {
            input type=(if is_multi { "checkbox" } else { "radio" }) name="option" value=(number);
            span {
                (option.label)
                @if option.recommended { " (recommended)" }
                @if let Some(description) = &option.description { " " small { (description) } }
            }
        }
    }
}
