//! One interpreter, with the prelude and one scope's init files in it.

use std::collections::HashMap;
use std::time::Duration;

use lemon_omp_protocol::api::PermissionOption;
use lemon_omp_protocol::api::script::{InitFile, Manifest, Point, SETTINGS};
use serde_json::{Value, json};
use steel::compiler::program::Executable;
use steel::gc::Gc;
use steel::parser::parser::SourceId;
use steel::parser::span::Span;
use steel::steel_vm::engine::Engine;
use steel::steel_vm::register_fn::RegisterFn;
use steel::{SteelErr, SteelVal};

use crate::json::{from_lisp, to_lisp};
use crate::manifest::{BadDefinition, RecordedDefinitions};
use crate::source_map::{definition_of, line_of, with_markers};
use crate::watchdog::Watchdog;

const PRELUDE: &str = concat!(include_str!("core.scm"), include_str!("primitives.scm"), include_str!("points.scm"));
const TIME_LIMIT: Duration = Duration::from_secs(10);
const BEFORE_LOAD: &str =
    r#"(current-output-port (open-output-string)) (set! %where #f) (set! %busy "while an init file loads")"#;
/// Names work that is no job's, and so cannot be cancelled.
const NO_JOB: &str = "";
/// How much of an error's stack is searched for a line of an init file.
const MAX_FRAMES: usize = 1000;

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
        let broken = |error: SteelErr| format!("the prelude is broken: {error}");
        engine.run(PRELUDE.to_owned() + &settings.concat()).map_err(broken)?;
        let step = engine.emit_raw_program_no_path("(%step)").map_err(broken)?;
        let step = engine.raw_program_to_executable(step).map_err(broken)?;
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
        interpreter.take_changes()?;
        Ok(interpreter)
    }

    /// Returns what it printed.
    pub fn load(&mut self, job: &str, file: InitFile) -> Result<String, String> {
        self.files.push(file.clone());
        let file = InitFile { text: with_markers(&file.text), ..file };
        self.compiled.push(file.clone());
        self.run(NO_JOB, |engine| engine.run(BEFORE_LOAD))?;
        let in_file =
            |error: String| if error.starts_with(&file.path) { error } else { format!("{}: {error}", file.path) };
        self.run(job, |engine| engine.run(file.text)).map_err(in_file)?;
        self.take_changes().map_err(in_file)?;
        let printed = self.run(NO_JOB, |engine| engine.run("(get-output-string (current-output-port))"))?;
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
        let mut values = self.run(NO_JOB, |engine| engine.run(code))?;
        from_lisp(&values.pop().unwrap_or(SteelVal::Void))
    }

    /// Brings the manifest up to date, and returns whether it has changed. A global with a bad value gets its last good
    /// one back.
    pub fn take_changes(&mut self) -> Result<bool, String> {
        let changed = self.changed_globals();
        if changed.is_empty() && self.engine.extract_value("%changed?") == Ok(SteelVal::BoolV(false)) {
            return Ok(false);
        }
        let manifest = match self.build_manifest(&changed) {
            Ok(manifest) => manifest,
            Err(error) => {
                self.restore_globals(&changed);
                return Err(error);
            }
        };
        for setting in &manifest.settings {
            if let Ok(value) = self.engine.extract_value(&setting.name) {
                self.globals.insert(setting.name.to_string(), value);
            }
        }
        self.globals.extend(changed);
        let has_changed = manifest != self.manifest;
        self.manifest = manifest;
        Ok(has_changed)
    }

    fn changed_globals(&self) -> Vec<(String, SteelVal)> {
        let mut changed = Vec::new();
        for (name, known) in &self.globals {
            if let Ok(value) = self.engine.extract_value(name)
                && !is_same(&value, known)
            {
                changed.push((name.clone(), value));
            }
        }
        changed
    }

    fn restore_globals(&mut self, changed: &[(String, SteelVal)]) {
        let last_good: Vec<_> = changed.iter().map(|(name, _)| (name.clone(), self.globals[name].clone())).collect();
        for (name, value) in &last_good {
            self.engine.update_value(name, value.clone());
        }
        // This is run to put the extension points back. If it fails too, the caller already has the error to report.
        let _ = self.build_manifest(&last_good);
    }

    /// First tells the prelude of each extension point among `changed`.
    fn build_manifest(&mut self, changed: &[(String, SteelVal)]) -> Result<Manifest, String> {
        for (name, value) in changed.iter().filter(|(name, _)| name.parse::<Point>().is_ok()) {
            if !value.is_function() {
                let place = definition_of(name, &self.files);
                return Err(format!("{place}{name} is an extension point, so it must be a function"));
            }
            let arguments = vec![SteelVal::SymbolV(name.as_str().into()), value.clone()];
            self.run(NO_JOB, |engine| engine.call_function_by_name_with_args("%redefine!", arguments))?;
        }
        let definitions = self.evaluate("(%manifest)")?;
        let definitions: RecordedDefinitions =
            serde_json::from_value(definitions).map_err(|error| error.to_string())?;
        let value_of = |name: &str| self.engine.extract_value(name).unwrap_or(SteelVal::Void);
        let describe = |BadDefinition { name, rule }| format!("{}{name} {rule}", definition_of(&name, &self.files));
        definitions.into_manifest(value_of).map_err(describe)
    }

    fn run<T>(&mut self, job: &str, work: impl FnOnce(&mut Engine) -> Result<T, SteelErr>) -> Result<T, String> {
        let limit =
            self.manifest.options.script_time_limit.map_or(TIME_LIMIT, |seconds| Duration::from_secs(seconds.get()));
        let controller = self.engine.get_thread_state_controller();
        let (result, interruption) = self.watchdog.guard(job, limit, controller, || work(&mut self.engine));
        result.map_err(|error| {
            let message = match interruption {
                Some(why) => format!("the script {why}"),
                None => message_of(&error),
            };
            self.place(Some(&error)) + &message
        })
    }

    /// `FILE:LINE: ` of the innermost call that is in an init file, or else of the definition that was entered last.
    fn place(&self, error: Option<&SteelErr>) -> String {
        let in_stack = error.and_then(|error| spans_of(error).find_map(|span| self.line_in_init_file(span)));
        in_stack.or_else(|| self.last_entered()).unwrap_or_default()
    }

    /// `%where` holds a span, the name of an extension point, or a line of the file that is being loaded.
    fn last_entered(&self) -> Option<String> {
        let entered = self.engine.extract_value("%where").ok()?;
        match from_lisp(&entered).ok()? {
            Value::String(point) => Some(definition_of(&point, &self.files)),
            Value::Number(line) => Some(format!("{}:{line}: ", self.files.last()?.path)),
            span => {
                let (start, end, source) = serde_json::from_value(span).ok()?;
                self.line_in_init_file(Span::new(start, end, Some(SourceId(source))))
            }
        }
    }

    fn line_in_init_file(&self, span: Span) -> Option<String> {
        let source = self.engine.get_source(&span.source_id()?)?;
        let file = self.compiled.iter().find(|file| file.text == **source)?;
        Some(line_of(file, span.start as usize))
    }
}

fn is_same(one: &SteelVal, other: &SteelVal) -> bool {
    match (one, other) {
        (SteelVal::Closure(one), SteelVal::Closure(other)) => Gc::ptr_eq(one, other),
        _ => one == other,
    }
}

fn message_of(error: &SteelErr) -> String {
    error.to_string().trim_start_matches("Error: ").trim_start_matches("Generic:").trim().to_owned()
}

/// Its own, and then those of its stack, innermost first.
fn spans_of(error: &SteelErr) -> impl Iterator<Item = Span> {
    let frames = error.stack_trace().iter().flat_map(|stack| stack.trace().iter().rev());
    let in_frames = frames.take(MAX_FRAMES).filter_map(|frame| *frame.span());
    error.span().into_iter().chain(in_frames)
}
