use std::io::IsTerminal;

use futures_util::StreamExt;
use lemon_omp_protocol::api::results::Evaluated;
use lemon_omp_protocol::api::{Class, SessionRef, params};
use rustyline::error::ReadlineError;
use signal_hook::consts::SIGINT;
use signal_hook_tokio::Signals;

use crate::prompt::read_text;
use crate::screen::aside;
use crate::{Context, Exit, Outcome, format};

#[derive(clap::Args)]
pub struct Repl {
    /// The current session [default: the most recently active]
    #[arg(long, value_name = "ID")]
    session: Option<SessionRef>,
    /// Evaluate this and exit. Input that is not a terminal is evaluated the same way
    #[arg(long, short, value_name = "CODE")]
    eval: Option<String>,
}

impl Repl {
    pub async fn run(self, context: &Context) -> Outcome {
        let piped = || (!std::io::stdin().is_terminal()).then(|| read_text(std::io::stdin(), "stdin")).transpose();
        let evaluate = |code| params::Evaluate { id: self.session.clone(), code };
        if let Some(code) = self.eval.clone().map_or_else(piped, |code| Ok(Some(code)))? {
            return show(context, &context.connect().await?.call(evaluate(code)).await?);
        }
        // An open connection keeps an idle daemon, and with it the definitions.
        let (mut client, mut editor) =
            (context.connect().await?, rustyline::DefaultEditor::new().map_err(lemon_omp_protocol::api::failure)?);
        aside(&format::dim("Ctrl-C interrupts, Ctrl-D leaves, and (doc 'transcript) explains a name"));
        let mut code = String::new();
        loop {
            match editor.readline(if code.is_empty() { "lemon> " } else { "     … " }) {
                Ok(line) => code = code + &line + "\n",
                Err(ReadlineError::Interrupted) => code.clear(),
                Err(_) => return Ok(Exit::Done),
            }
            if is_unfinished(&code) {
                continue;
            }
            let Some(code) = Some(std::mem::take(&mut code)).filter(|code| !code.trim().is_empty()) else { continue };
            let _ = editor.add_history_entry(code.trim_end());
            if client.is_closed() {
                client = context.connect().await?;
            }
            let mut interrupts = Signals::new([SIGINT])?;
            let evaluated = tokio::select! {
                evaluated = client.call(evaluate(code)) => Some(evaluated),
                _ = interrupts.next() => None,
            };
            match evaluated {
                Some(Ok(evaluated)) => _ = show(context, &evaluated)?,
                Some(Err(error)) => aside(&format::error(&error)),
                // Leaving is what interrupts it.
                None => {
                    client = context.connect().await?;
                    tokio::task::yield_now().await;
                    aside("interrupted");
                }
            }
        }
    }
}

fn show(context: &Context, evaluated: &Evaluated) -> Outcome {
    let exit = if evaluated.error.is_some() { Exit::Failed } else { Exit::Done };
    let printed = context.screen.verdict(exit, evaluated, |Evaluated { output, value, .. }| {
        let parts = [Some(output.trim_end_matches('\n')), value.as_deref()].into_iter().flatten();
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    });
    evaluated.error.iter().for_each(|error| context.screen.note(&format::error(&Class::OperationFailed.error(error))));
    printed
}

/// Whether a list or a string is still open.
fn is_unfinished(code: &str) -> bool {
    let (mut depth, mut is_in_string, mut characters) = (0, false, code.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            ';' => _ = characters.find(|next| *next == '\n'),
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
    }
    depth > 0 || is_in_string
}
