//! All that the root knows of a permanent child: its name, how to start it and how to stop it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};

use super::{Address, Tasks};

type Start = Box<dyn Fn(ActorCell) -> BoxFuture<'static, Result<ActorCell, SpawnErr>> + Send + Sync>;
type Work = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Part {
    /// As the metrics and the log call it.
    pub name: &'static str,
    start: Start,
    /// One that has none holds nothing, and ends with the root.
    finish: Option<Work>,
}

impl Part {
    pub fn actor<A>(name: &'static str, address: &Address<A::Msg>, arguments: A::Arguments) -> Self
    where
        A: Actor<Arguments: Clone + Sync> + Default,
    {
        let address = address.clone();
        let start = move |root: ActorCell| {
            let address = address.clone();
            let arguments = arguments.clone();
            async move {
                let (actor, _) = Actor::spawn_linked(None, A::default(), arguments, root).await?;
                address.set(actor.clone());
                Ok(actor.get_cell())
            }
            .boxed()
        };
        Self { name, start: Box::new(start), finish: None }
    }

    /// Work that owns nothing and takes no messages. If it panics, it is begun again as an actor would be.
    pub fn supervised_loop<F>(name: &'static str, run: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let run: Work = Arc::new(move || run().boxed());
        Self::actor::<Loop>(name, &Address::default(), run)
    }

    /// What a shutdown waits for, before it turns to the parts that were started earlier.
    pub fn finished_by<F>(self, finish: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self { finish: Some(Arc::new(move || finish().boxed())), ..self }
    }

    pub async fn start(&self, root: ActorCell) -> Result<ActorCell, SpawnErr> {
        (self.start)(root).await
    }

    pub fn finish(&self) -> Option<BoxFuture<'static, ()>> {
        self.finish.as_ref().map(|finish| finish())
    }
}

#[derive(Default)]
struct Loop;

impl Actor for Loop {
    type Msg = ();
    type State = Tasks;
    type Arguments = Work;

    async fn pre_start(&self, myself: ActorRef<()>, run: Work) -> Result<Tasks, ActorProcessingErr> {
        let mut tasks = Tasks::new(myself.get_cell());
        tasks.spawn(run());
        Ok(tasks)
    }
}
