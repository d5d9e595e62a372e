use std::io::IsTerminal;

use futures_util::StreamExt;
use lemon_omp_protocol::api::results::Evaluated;
use lemon_omp_protocol::api::{SessionRef, failure, params};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use signal_hook::consts::SIGINT;
use signal_hook_tokio::Signals;

use crate::hints;
use crate::input::read_text;
use crate::screen::print_to_stderr;
use crate::{CommandContext, CommandResult, ExitStatus, format};

#[derive(clap::Args)]
pub struct ReplArgs {
    /// The current session [default: the most recently active]
    #[arg(long, value_name = "ID")]
    session: Option<SessionRef>,
    /// Evaluate this and exit. Input that is not a terminal is evaluated the same way
    #[arg(long, short, value_name = "CODE")]
    eval: Option<String>,
}

impl ReplArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let code = match &self.eval {
            Some(code) => code.clone(),
            None if std::io::stdin().is_terminal() => return self.interact(context).await,
            None => read_text(std::io::stdin(), "stdin")?,
        };
        let evaluated = context.call(self.evaluation(code)).await?;
        show(context, &evaluated)
    }

    fn evaluation(&self, code: String) -> params::Evaluate {
        params::Evaluate { id: self.session.clone(), code }
    }

    async fn interact(&self, context: &CommandContext) -> CommandResult {
        // An open connection keeps an idle daemon, and with it the definitions.
        let mut client = context.connect().await?;
        let mut editor = DefaultEditor::new().map_err(failure)?;
        print_to_stderr(&format::dim("Ctrl-C interrupts, Ctrl-D leaves, and (doc 'transcript) explains a name"));
        while let Some(code) = read_code(&mut editor) {
            editor.add_history_entry(code.trim_end()).map_err(failure)?;
            if client.is_closed() {
                client = context.connect().await?;
            }
            let mut interrupts = Signals::new([SIGINT])?;
            let evaluated = tokio::select! {
                evaluated = client.call(self.evaluation(code)) => Some(evaluated),
                _ = interrupts.next() => None,
            };
            match evaluated {
                Some(Ok(evaluated)) => {
                    show(context, &evaluated)?;
                }
                Some(Err(error)) => print_to_stderr(&hints::describe(&error)),
                None => {
                    // Leaving is what interrupts it, and the old connection's task needs a turn to close.
                    client = context.connect().await?;
                    tokio::task::yield_now().await;
                    print_to_stderr("interrupted");
                }
            }
        }
        Ok(ExitStatus::Done)
    }
}

/// Reads lines until they make whole forms. `None` at the end of the input.
fn read_code(editor: &mut DefaultEditor) -> Option<String> {
    let mut code = String::new();
    loop {
        let prompt = if code.is_empty() { "lemon> " } else { "     … " };
        match editor.readline(prompt) {
            Ok(line) => code += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => code.clear(),
            Err(_) => return None,
        }
        if code.trim().is_empty() {
            code.clear();
        } else if !is_unfinished(&code) {
            return Some(code);
        }
    }
}

fn show(context: &CommandContext, evaluated: &Evaluated) -> CommandResult {
    let exit = if evaluated.error.is_some() { ExitStatus::Failed } else { ExitStatus::Done };
    let printed = context.screen.verdict(exit, evaluated, |Evaluated { output, value, .. }| {
        let mut parts = vec![output.trim_end_matches('\n'), value.as_deref().unwrap_or_default()];
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    });
    if let Some(error) = &evaluated.error {
        context.screen.note(&hints::describe(&failure(error)));
    }
    printed
}

/// Whether a list or a string is still open.
pub fn is_unfinished(code: &str) -> bool {
    let mut depth = 0;
    let mut is_escaped = false;
    let mut is_in_string = false;
    let mut is_in_comment = false;
    for character in code.chars() {
        match character {
            _ if is_escaped => is_escaped = false,
            _ if is_in_comment => is_in_comment = character != '\n',
            '\\' => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            ';' => is_in_comment = true,
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
    }
    depth > 0 || is_in_string
}
