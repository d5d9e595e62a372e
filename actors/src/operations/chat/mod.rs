//! The `omp` tool for a chat bot's model: its JSON Schema, and one call from the model's JSON to a reply.
//!
//! ```no_run
//! use lemon_omp_actors::{Handle, chat};
//!
//! async fn on_tool_call(omp: &Handle, chat_id: &str, arguments: &str) -> Result<String, Box<dyn std::error::Error>> {
//!     let tool = chat::Tool { omp: omp.for_owner(&chat_id.parse()?)?, cwd: "/src/app".parse()? };
//!     let reply = tool.call(arguments, |progress| println!("{}", progress.text), std::future::pending()).await;
//!     Ok(reply.text)
//! }
//! ```
//!
//! No action answers an approval: that is for a person, through [`Handle::events`](crate::Handle::events).

mod actions;
mod arguments;
mod reply;
mod tasks;
mod wait;

use arguments::Arguments;
pub use arguments::{Action, DESCRIPTION, NAME, schema};
use reply::lines;
pub use reply::{Details, Reply, TaskFailure};
pub use wait::QuestionsPutBy;
use wait::Watcher;

use crate::api::{Call, Folder, Result};

/// The tool of one conversation.
pub struct Tool<C> {
    /// Best a handle [for that owner](crate::Handle::for_owner).
    pub omp: C,
    /// Where work is done unless the model names another folder.
    pub cwd: Folder,
}

impl<C: Call> Tool<C> {
    /// A wait tells `on_progress` of changes at most every 300 ms, and once more at its end. `abort` ends only the
    /// wait, never the work. So does a worker's question, which the model then puts to the person. A failure is a
    /// reply too, for the model to read.
    pub async fn call(
        &self,
        arguments: &str,
        on_progress: impl FnMut(&Reply) + Send,
        abort: impl Future<Output = ()> + Send,
    ) -> Reply {
        self.call_with(QuestionsPutBy::Model, arguments, on_progress, abort).await
    }

    /// Like [`call`](Self::call), for a host that may show workers' questions itself.
    pub async fn call_with(
        &self,
        questions_put_by: QuestionsPutBy,
        arguments: &str,
        mut on_progress: impl FnMut(&Reply) + Send,
        abort: impl Future<Output = ()> + Send,
    ) -> Reply {
        let arguments = match Arguments::parse(arguments) {
            Ok(arguments) => arguments,
            Err(error) => return Reply::failure(None, &error),
        };
        let watcher = Watcher { questions_put_by, on_progress: &mut on_progress, abort: std::pin::pin!(abort) };
        self.run(&arguments, watcher).await.unwrap_or_else(|error| Reply::failure(Some(arguments.action), &error))
    }

    async fn run(&self, arguments: &Arguments, watcher: Watcher<'_>) -> Result<Reply> {
        let mut details = Details::of(arguments.action);
        let given = arguments.clone();
        let text = match arguments.action {
            Action::Start => {
                self.start(given, &mut details).await?;
                return self.maybe_wait(details, arguments, watcher).await;
            }
            Action::Resume => {
                self.resume(given, &mut details).await?;
                return self.maybe_wait(details, arguments, watcher).await;
            }
            Action::StartMany => {
                self.start_many(given, &mut details).await?;
                return self.maybe_wait(details, arguments, watcher).await;
            }
            Action::Add => {
                self.add(given, &mut details).await?;
                return self.maybe_wait(details, arguments, watcher).await;
            }
            Action::Retry => {
                self.retry(given, &mut details).await?;
                if details.tasks.is_empty() {
                    return Ok(Reply::new("No task has failed.", details));
                }
                return self.maybe_wait(details, arguments, watcher).await;
            }
            Action::Land => return self.land(given, details, watcher).await,
            Action::Wait => {
                // The reply has a list where the call had one.
                details.sessions = given.ids.is_some().then(Vec::new);
                let ids = match given.ids {
                    Some(ids) => ids,
                    None => vec![arguments.id()?],
                };
                return self.wait(details, ids, arguments, watcher).await;
            }
            Action::List => {
                let headlines = self.list(&mut details).await?;
                return Ok(Reply::new(&headlines, details));
            }
            Action::Review => self.review(given, &mut details).await?,
            Action::Status => self.status(given, &mut details).await?,
            Action::Send => self.send(given, &mut details).await?,
            Action::Answer => self.answer(given, &mut details).await?,
            Action::Cancel => self.cancel(given, &mut details).await?,
            Action::Close => self.close(given, &mut details).await?,
            Action::Configure => self.configure(given, &mut details).await?,
            Action::Models => self.models(given, &mut details).await?,
            Action::Discover => self.discover(given, &mut details).await?,
            Action::Subagent => self.subagent(given, &mut details).await?,
            Action::Diff => self.diff(given, &mut details).await?,
        };
        Ok(Reply::new(&lines([text, details.describe()]), details))
    }
}
