//! One interpreter, with the prelude and one scope's init files in it.

use std::collections::HashMap;
use std::time::Duration;

use lemon_omp_protocol::api::PermissionOption;
use lemon_omp_protocol::api::script::{InitFile, Manifest, Point, SETTINGS};
use serde_json::{Value, json};
use steel::compiler::program::Executable;
use steel::parser::lexer::TokenStream;
use steel::parser::span::Span;
use steel::parser::tokens::TokenType;
use steel::steel_vm::engine::Engine;
use steel::steel_vm::register_fn::RegisterFn;
use steel::{SteelErr, SteelVal};

use super::json::{from_lisp, to_lisp};
use super::manifest::Defined;
use super::watchdog::Watchdog;

const PRELUDE: &str = concat!(include_str!("core.scm"), include_str!("primitives.scm"), include_str!("points.scm"));
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct Interpreter {
    engine: Engine,
    step: Executable,
    watchdog: &'static Watchdog,
    pub files: Vec<InitFile>,
    /// The same, as the engine has them.
    compiled: Vec<InitFile>,
    pub manifest: Manifest,
    /// The last good value of each extension point's and each setting's global.
    globals: HashMap<String, SteelVal>,
}

pub fn print(value: SteelVal) -> String {
    value.to_string().trim_start_matches('\'').to_owned()
}

impl Interpreter {
    pub fn new(watchdog: &'static Watchdog) -> Result<Self, String> {
        let mut engine = Engine::new();
        engine.register_fn("%print", print).register_value("%message", SteelVal::Void);
        engine.register_value("%built-in-commands", to_lisp(json!(Manifest::default().commands)));
        engine.register_value("permission-options", to_lisp(json!(PermissionOption::defaults())));
        let settings = SETTINGS.map(|(name, value, doc)| format!("(define-setting {name} {value} {doc:?})"));
        let step = engine
            .run(PRELUDE.to_owned() + &settings.concat())
            .and_then(|_| engine.emit_raw_program_no_path("(%step)"))
            .and_then(|program| engine.raw_program_to_executable(program))
            .map_err(|error| format!("the prelude is broken: {error}"))?;
        let global = |name: &&str| Some((name.to_string(), engine.extract_value(name).ok()?));
        let globals = Point::WORDS.iter().filter_map(global).collect();
        let mut interpreter = Self {
            engine,
            step,
            watchdog,
            files: Vec::new(),
            compiled: Vec::new(),
            manifest: Manifest::default(),
            globals,
        };
        interpreter.take_changes().map(|_| interpreter)
    }

    /// Returns what it printed.
    pub fn load(&mut self, job: &str, file: InitFile) -> Result<String, String> {
        self.files.push(file.clone());
        let file = InitFile { text: with_markers(&file.text), ..file };
        self.compiled.push(file.clone());
        self.run("", |engine| {
            engine.run(
                "(current-output-port (open-output-string)) (set! %where #f) (set! %busy \"while an init file loads\")",
            )
        })?;
        let loaded = self.run(job, |engine| engine.run(file.text)).and_then(|_| self.take_changes());
        loaded
            .map_err(|error| if error.starts_with(&file.path) { error } else { format!("{}: {error}", file.path) })?;
        let printed = self.run("", |engine| engine.run("(get-output-string (current-output-port))"))?;
        Ok(printed.last().and_then(|text| text.as_string()).map(ToString::to_string).unwrap_or_default())
    }

    /// Begins or resumes a job, and returns what it then asks for or ends with.
    pub fn step(&mut self, job: &str, message: Value) -> Result<Value, String> {
        self.engine.update_value("%message", to_lisp(message));
        let step = self.step.clone();
        let value = self.run(job, |engine| engine.run_executable(&step))?.pop().unwrap_or(SteelVal::Void);
        from_lisp(&value).map_err(|error| self.place(None) + &error)
    }

    /// Returns what the job printed.
    pub fn forget(&mut self, job: &str) -> String {
        let printed = self.engine.call_function_by_name_with_args("%forget!", vec![SteelVal::StringV(job.into())]);
        printed.ok().and_then(|text| text.as_string().map(ToString::to_string)).unwrap_or_default()
    }

    pub fn evaluate(&mut self, code: &'static str) -> Result<Value, String> {
        from_lisp(&self.run("", |engine| engine.run(code))?.pop().unwrap_or(SteelVal::Void))
    }

    /// Brings the manifest up to date, and returns whether it has changed. A global with a bad value gets its last good
    /// one back.
    pub fn take_changes(&mut self) -> Result<bool, String> {
        let is_new = |(name, known): (&String, &SteelVal)| {
            let value = self.engine.extract_value(name).ok().filter(|value| match (value, known) {
                (SteelVal::Closure(one), SteelVal::Closure(other)) => !steel::gc::Gc::ptr_eq(one, other),
                _ => value != known,
            })?;
            Some((name.clone(), value))
        };
        let changed: Vec<_> = self.globals.iter().filter_map(is_new).collect();
        if changed.is_empty() && self.engine.extract_value("%changed?") == Ok(SteelVal::BoolV(false)) {
            return Ok(false);
        }
        match self.describe(&changed) {
            Ok(manifest) => {
                let settings = manifest.settings.iter().map(|setting| &*setting.name);
                self.globals
                    .extend(settings.filter_map(|name| Some((name.to_owned(), self.engine.extract_value(name).ok()?))));
                self.globals.extend(changed);
                Ok(std::mem::replace(&mut self.manifest, manifest) != self.manifest)
            }
            Err(error) => {
                let old: Vec<_> = changed.iter().map(|(name, _)| (name.clone(), self.globals[name].clone())).collect();
                old.iter().for_each(|(name, value)| _ = self.engine.update_value(name, value.clone()));
                let _ = self.describe(&old);
                Err(error)
            }
        }
    }

    fn describe(&mut self, changed: &[(String, SteelVal)]) -> Result<Manifest, String> {
        for (name, value) in changed.iter().filter(|(name, _)| name.parse::<Point>().is_ok()) {
            if !value.is_function() {
                return Err(format!(
                    "{}{name} is an extension point, so it must be a function",
                    self.definition_of(name)
                ));
            }
            let arguments = vec![SteelVal::SymbolV(name.as_str().into()), value.clone()];
            self.run("", |engine| engine.call_function_by_name_with_args("%redefine!", arguments))?;
        }
        let defined: Defined =
            serde_json::from_value(self.evaluate("(%manifest)")?).map_err(|error| error.to_string())?;
        let value_of = |name: &str| self.engine.extract_value(name).unwrap_or(SteelVal::Void);
        defined.into_manifest(value_of).map_err(|(name, rule)| format!("{}{name} {rule}", self.definition_of(&name)))
    }

    fn run<T>(&mut self, job: &str, work: impl FnOnce(&mut Engine) -> Result<T, SteelErr>) -> Result<T, String> {
        let limit =
            self.manifest.options.script_time_limit.map_or(TIME_LIMIT, |seconds| Duration::from_secs(seconds.get()));
        let (result, stopped) =
            self.watchdog.guard(job, limit, self.engine.get_thread_state_controller(), || work(&mut self.engine));
        result.map_err(|error| {
            let whole = error.to_string();
            let message = whole.trim_start_matches("Error: ").trim_start_matches("Generic:").trim();
            self.place(Some(&error)) + &stopped.map_or(message.to_owned(), |why| format!("the script {why}"))
        })
    }

    /// `FILE:LINE: ` of the innermost call that is in an init file, or else of the definition that was entered last.
    fn place(&self, error: Option<&SteelErr>) -> String {
        let frames = error
            .and_then(|error| error.stack_trace().as_ref())
            .into_iter()
            .flat_map(|stack| stack.trace().iter().rev());
        let spans =
            error.and_then(SteelErr::span).into_iter().chain(frames.take(1000).filter_map(|frame| *frame.span()));
        let entered =
            self.engine.extract_value("%where").ok().and_then(|entered| from_lisp(&entered).ok()).unwrap_or_default();
        let own = serde_json::from_value::<(u32, u32, u32)>(entered.clone()).ok();
        let own = own.map(|(start, end, source)| Span::new(start, end, Some(steel::parser::parser::SourceId(source))));
        let in_file = |span: Span| {
            let source = self.engine.get_source(&span.source_id()?)?;
            Some(line_of(self.compiled.iter().find(|file| file.text == **source)?, span.start as usize))
        };
        spans.chain(own).find_map(in_file).unwrap_or_else(|| match (entered, self.files.last()) {
            (Value::String(point), _) => self.definition_of(&point),
            (Value::Number(line), Some(loading)) => format!("{}:{line}: ", loading.path),
            _ => String::new(),
        })
    }

    /// A global does not know where it was set, so this goes by the text.
    fn definition_of(&self, name: &str) -> String {
        let forms = [
            format!("(define ({name} "),
            format!("(define ({name})"),
            format!("(define {name} "),
            format!("(set! {name} "),
        ];
        let find =
            |file: &InitFile| forms.iter().filter_map(|form| file.text.rfind(form)).max().map(|at| line_of(file, at));
        self.files.iter().rev().find_map(find).unwrap_or_default()
    }
}

fn line_of(file: &InitFile, offset: usize) -> String {
    format!("{}:{}: ", file.path, 1 + file.text.bytes().take(offset).filter(|byte| *byte == b'\n').count())
}

/// Steel's stack has no frame for a file's own forms, so each is made to leave its line in `%where`. No line moves.
fn with_markers(text: &str) -> String {
    let (mut marked, mut copied, mut line, mut counted, mut depth) = (String::new(), 0, 1, 0, 0);
    let mut last_end = Some(0);
    for token in TokenStream::new(text, true, None).map_while(Result::ok) {
        let (start, end) = (token.span.start as usize, token.span.end as usize);
        let opens = matches!(token.ty, TokenType::OpenParen(..));
        if let Some(at) = last_end.take().filter(|_| opens) {
            line += text[counted..start].matches('\n').count();
            marked += &format!("{} (set! %where {line}) ", &text[copied..at]);
            (copied, counted) = (at, start);
        }
        depth += i32::from(opens) - i32::from(matches!(token.ty, TokenType::CloseParen(_)));
        last_end = (depth == 0 && matches!(token.ty, TokenType::CloseParen(_))).then_some(end);
    }
    marked + &text[copied..]
}
