//! Finding the line of an init file that an error is about.

use lemon_omp_protocol::api::script::InitFile;
use steel::parser::lexer::TokenStream;
use steel::parser::tokens::TokenType;

/// `FILE:LINE: `
pub fn line_of(file: &InitFile, offset: usize) -> String {
    let line_breaks = file.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    format!("{}:{}: ", file.path, line_breaks + 1)
}

/// The line that sets a global last, or nothing. A global does not know where it was set, so this goes by the text.
pub fn definition_of(name: &str, files: &[InitFile]) -> String {
    let forms = [
        format!("(define ({name} "),
        format!("(define ({name})"),
        format!("(define {name} "),
        format!("(set! {name} "),
    ];
    for file in files.iter().rev() {
        if let Some(offset) = forms.iter().filter_map(|form| file.text.rfind(form)).max() {
            return line_of(file, offset);
        }
    }
    String::new()
}

/// Steel's stack has no frame for a file's own forms, so each is made to leave its line in `%where`. No line moves.
pub fn with_markers(text: &str) -> String {
    let mut marked = String::new();
    let mut copied_until = 0;
    let mut line = 1;
    let mut counted_until = 0;
    let mut depth = 0;
    // Set while the last token has closed a top-level form. The next form's marker goes there.
    let mut form_end = Some(0);
    for token in TokenStream::new(text, true, None).map_while(Result::ok) {
        let opens = matches!(token.ty, TokenType::OpenParen(..));
        let closes = matches!(token.ty, TokenType::CloseParen(_));
        if opens && let Some(marker_at) = form_end {
            let form_start = token.span.start as usize;
            line += text[counted_until..form_start].matches('\n').count();
            counted_until = form_start;
            marked += &format!("{} (set! %where {line}) ", &text[copied_until..marker_at]);
            copied_until = marker_at;
        }
        depth += i32::from(opens) - i32::from(closes);
        form_end = (closes && depth == 0).then_some(token.span.end as usize);
    }
    marked + &text[copied_until..]
}
