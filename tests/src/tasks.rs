//! Tasks in a world, through the operations themselves.

use lemon_omp_protocol::api::{Task, TaskState};
use serde_json::{Value, json};

use crate::World;

fn tasks_in(mut answer: Value) -> Vec<Task> {
    serde_json::from_value(answer["tasks"].take()).unwrap()
}

impl World {
    /// Writes `.lemon/config.toml`, commits it and trusts it.
    pub fn set_project(&self, settings: &str) {
        self.write(".lemon/config.toml", settings);
        self.sh("git add .lemon && git commit -qm Settings");
        self.cli(&["trust", "--yes"]).ok();
    }

    /// A task in which the stand-in runs this command, at each of its turns.
    pub fn shell_task(&self, name: &str, command: &str) -> Value {
        json!({"cwd": self.repo, "name": name, "model": "stand/in", "prompt": format!("sh {command}")})
    }

    #[track_caller]
    pub fn add_tasks(&self, tasks: impl IntoIterator<Item = Value>) -> Vec<Task> {
        tasks_in(self.wire().call("omp.tasks.add", json!({"tasks": Vec::from_iter(tasks)})))
    }

    /// Those that are over too.
    pub fn review(&self) -> Vec<Task> {
        tasks_in(self.wire().call("omp.tasks.review", json!({"all": true})))
    }

    #[track_caller]
    pub fn task(&self, name: &str) -> Task {
        serde_json::from_value(self.wire().call("omp.tasks.get", json!({"id": name}))["task"].take()).unwrap()
    }

    /// Follows the tasks until all fit.
    #[track_caller]
    pub fn until_tasks(&self, names: &[&str], fits: impl Fn(&Task) -> bool) -> Vec<Task> {
        let mut wire = self.wire();
        let mut seen = Value::Null;
        loop {
            let mut answer = wire.call("omp.tasks.watch", json!({"ids": names, "seen": seen}));
            seen = answer["seen"].take();
            let tasks = tasks_in(answer);
            if tasks.iter().all(&fits) {
                return tasks;
            }
        }
    }

    /// Until none gets further without a person.
    #[track_caller]
    pub fn settle(&self, names: &[&str]) -> Vec<Task> {
        self.until_tasks(names, |task| task.needs_person || task.state.is_over())
    }

    /// The same for one, which must then be in this state, with these words in its reason.
    #[track_caller]
    pub fn settles_as(&self, name: &str, state: TaskState, reason: &str) -> Task {
        let task = self.settle(&[name]).remove(0);
        assert!(task.state == state && task.reason.as_deref().unwrap_or_default().contains(reason), "{task:#?}");
        task
    }

    /// Puts the ready tasks in the merge queue.
    #[track_caller]
    pub fn land_ready(&self) -> Vec<Task> {
        tasks_in(self.wire().call("omp.tasks.land", json!({"ready": true})))
    }
}
