//! Takes each message from the supervisor to the interpreter and the job that it is for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use lemon_omp_protocol::api::Data;
use lemon_omp_protocol::api::results::Evaluated;
use lemon_omp_protocol::api::script::{FromScripts, InitFile, JobStep, Order, Outcome, Point, ScriptScope, ToScripts};
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};

use crate::interpreter::Interpreter;
use crate::watchdog::{self, Watchdog};

/// A cancelled job may catch the error and ask again this often.
const MAX_REFUSALS: usize = 100;

pub struct JobRunner<'a> {
    send: &'a dyn Fn(&FromScripts),
    watchdog: &'static Watchdog,
    scopes: HashMap<ScriptScope, Rc<RefCell<Interpreter>>>,
    waiting: HashMap<String, ScriptJob>,
}

/// One that waits through a reload ends in the interpreter that it began in.
struct ScriptJob {
    name: String,
    point: Point,
    scope: ScriptScope,
    interpreter: Rc<RefCell<Interpreter>>,
}

impl<'a> JobRunner<'a> {
    pub fn new(send: &'a dyn Fn(&FromScripts), watchdog: &'static Watchdog) -> Self {
        Self { send, watchdog, scopes: HashMap::new(), waiting: HashMap::new() }
    }

    pub fn handle(&mut self, message: ToScripts) {
        match message {
            ToScripts::Load { job, scope, files, is_forced } => {
                let loaded = self.load(&job, scope, files, is_forced);
                self.done(job, loaded.map(|()| Data::default()).map_err(Untrusted::from));
            }
            ToScripts::Unload(scope) => {
                self.scopes.remove(&scope);
            }
            ToScripts::Order { job, scope, session, order: Order::Begin { point, arguments, subagent } } => {
                let Some(interpreter) = self.scopes.get(&scope).cloned() else {
                    let error = Untrusted::new("the init files did not load again; run `lemon-omp reload`");
                    return self.done(job, Err(error));
                };
                let session = session.map_or(json!(false), |id| json!(id));
                let message = json!({
                    "job": job,
                    "point": point,
                    "arguments": arguments,
                    "session": session,
                    "subagent": subagent,
                });
                self.advance(ScriptJob { name: job, point, scope, interpreter }, message);
            }
            ToScripts::Order { job, order: Order::Resume(outcome), .. } | ToScripts::Reply { job, outcome } => {
                self.resume(&job, outcome)
            }
            ToScripts::Order { job, order: Order::Cancel, .. } => self.cancel(&job),
            ToScripts::Ping => {}
        }
    }

    fn load(&mut self, job: &str, scope: ScriptScope, files: Vec<InitFile>, is_forced: bool) -> Result<(), String> {
        if !is_forced && self.scopes.get(&scope).is_some_and(|loaded| loaded.borrow().files == files) {
            return Ok(());
        }
        let mut interpreter = Interpreter::new(self.watchdog)?;
        for file in files {
            let output = interpreter.load(job, file)?;
            self.print(output);
        }
        self.send_manifest(scope.clone(), &interpreter);
        self.scopes.insert(scope, Rc::new(RefCell::new(interpreter)));
        Ok(())
    }

    fn resume(&mut self, name: &str, outcome: Outcome) {
        let Some(job) = self.waiting.remove(name) else { return };
        let message = match outcome {
            Ok(value) => json!({"job": name, "value": value}),
            Err(error) => json!({"job": name, "error": error}),
        };
        self.advance(job, message);
    }

    /// Nothing that it asks for from now on is done.
    fn cancel(&mut self, name: &str) {
        self.watchdog.end_cancel(name);
        let Some(job) = self.waiting.remove(name) else { return };
        for _ in 0..MAX_REFUSALS {
            let refusal = json!({"job": name, "error": "the prompt was cancelled"});
            let stepped = job.interpreter.borrow_mut().step(name, refusal);
            let asks_again = stepped.is_ok_and(|request| request[0] != "done");
            if !asks_again {
                break;
            }
        }
        self.finish(job, Err("it was cancelled".to_owned()));
    }

    fn advance(&mut self, job: ScriptJob, message: Value) {
        let stepped = job.interpreter.borrow_mut().step(&job.name, message);
        let changes = job.interpreter.borrow_mut().take_changes();
        let is_current = self.scopes.get(&job.scope).is_some_and(|current| Rc::ptr_eq(current, &job.interpreter));
        if changes == Ok(true) && is_current {
            self.send_manifest(job.scope.clone(), &job.interpreter.borrow());
        }
        let name = job.name.clone();
        // A bad definition fails the job that made it.
        let stepped = stepped.and_then(|request| changes.and(Ok(request)));
        let request = match stepped {
            Ok(request) if request[0] == "proceed" => {
                FromScripts::Step { job: name, step: JobStep::Proceed(Data::of(&request[1])) }
            }
            Ok(request) if request[0] == "call" => FromScripts::Call {
                job: name,
                method: request[1].as_str().unwrap_or_default().to_owned(),
                params: Data::of(&request[2]),
            },
            ended => return self.finish(job, ended.map(|mut ended| ended[1].take())),
        };
        (self.send)(&request);
        self.waiting.insert(job.name.clone(), job);
    }

    fn finish(&self, job: ScriptJob, result: Result<Value, String>) {
        let output = job.interpreter.borrow_mut().forget(&job.name);
        let has_failed = result.is_err();
        if job.point == Point::Evaluation {
            let value = result.as_ref().ok().and_then(Value::as_str).map(Untrusted::new);
            let evaluated = Evaluated { output: output.into(), value, error: result.err().map(Untrusted::from) };
            self.done(job.name, Ok(Data::of(&evaluated)));
        } else {
            self.print(output);
            self.done(job.name, result.map(|value| Data::of(&value)).map_err(Untrusted::from));
        }
        if has_failed && watchdog::is_too_large() {
            watchdog::give_up("a script took too much memory");
        }
    }

    fn send_manifest(&self, scope: ScriptScope, interpreter: &Interpreter) {
        (self.send)(&FromScripts::Manifest(scope, Box::new(interpreter.manifest.clone())));
    }

    fn print(&self, output: String) {
        if let Some(text) = Untrusted::from(output).head(10_000).unless_blank() {
            (self.send)(&FromScripts::Output(text));
        }
    }

    fn done(&self, job: String, outcome: Outcome) {
        (self.send)(&FromScripts::Step { job, step: JobStep::Done(outcome) });
    }
}
