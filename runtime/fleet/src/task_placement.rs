//! Choosing the host for new tasks. A batch goes to one host whole: that keeps it all or none, and lets its tasks
//! build on each other and land in one checkout.

use lemon_omp_protocol::api::params::{AddTasks, NewTask, Place, Review};
use lemon_omp_protocol::api::results::TaskList;
use lemon_omp_protocol::api::{Code, Error, Remedy, Requirements, Result, Slug, Task};

use crate::placement::{MAX_TRIED, is_lack_of_room};
use crate::router::Router;

impl Router {
    pub async fn add_anywhere(&self, mut params: AddTasks) -> Result<TaskList> {
        let needs = needs_of(&params.tasks)?;
        let names_a_folder = needs.len() < params.tasks.len() || needs.is_empty();
        let mut bound_to = names_a_folder.then(|| self.fleet.name.clone());
        self.follow_existing_tasks(&mut params.tasks, &mut bound_to).await?;
        let unfinished = self.unfinished_if_named(&params.tasks).await?;

        let mut tried = Vec::new();
        let mut host = match bound_to.clone() {
            Some(host) => host,
            None => self.host_for(&needs, &tried)?,
        };
        if let Some(key) = params.idempotency_key.as_ref().filter(|_| bound_to.is_none()) {
            host = self.host_of_key(key, &host).await?;
            bound_to = Some(host.clone());
        }
        loop {
            self.require_free_names(&params.tasks, &unfinished, &host)?;
            let refusal = match self.fleet.call_on(&host, &self.caller, params.clone(), None).await {
                Err(error) if is_lack_of_room(&error) || error.code() == Some(Code::QueueFull) => error,
                outcome => return outcome,
            };
            tried.push(host);
            if bound_to.is_some() || tried.len() == MAX_TRIED {
                return Err(refusal);
            }
            host = self.host_for(&needs, &tried).map_err(|_| refusal)?;
        }
    }

    /// A task that exists decides the host of those that come after it. Its name becomes its id, which that host cannot
    /// take for another's.
    async fn follow_existing_tasks(&self, tasks: &mut [NewTask], bound_to: &mut Option<Slug>) -> Result<()> {
        let own_names: Vec<Slug> = tasks.iter().filter_map(|task| task.name.clone()).collect();
        for (index, task) in tasks.iter_mut().enumerate() {
            let in_task = |error: Error| error.field("after").in_task(index);
            for reference in task.after.iter_mut().flatten() {
                if own_names.iter().any(|name| **name == **reference) {
                    continue;
                }
                let earlier = self.locate(reference).await.map_err(in_task)?;
                let Some(host) = &earlier.host else {
                    return Err(in_task(Error::not_ready(&earlier.id, "is still in the queue")));
                };
                let chosen = bound_to.get_or_insert_with(|| host.clone());
                if chosen != host {
                    let message =
                        format!("it cannot come after {reference}, which is on {host}: this batch goes to {chosen}");
                    let cure = "give a workspace in place of a folder, and add the tasks of each host by themselves";
                    return Err(in_task(Code::InvalidParams.error(message).hint(cure)));
                }
                *reference = earlier.reference();
            }
        }
        Ok(())
    }

    /// The emptiest that meets the needs of every task.
    fn host_for(&self, needs: &[Requirements], tried: &[Slug]) -> Result<Slug> {
        let mut hosts = self.fleet.roster.hosts();
        hosts.push(self.fleet.host.describe());
        if let Some(unmet) = needs.iter().find(|needs| !hosts.iter().any(|host| needs.are_met_by(host))) {
            // A host that is cut off cannot know that there is none.
            self.fleet.store()?;
            return Err(unmet.unmet());
        }
        let (fitting, unfit): (Vec<_>, Vec<_>) =
            hosts.into_iter().partition(|host| needs.iter().all(|needs| needs.are_met_by(host)));
        let Some(first_needs) = needs.first().filter(|_| !fitting.is_empty()) else {
            let error = Code::NoHost.error("no one host has all that these tasks need, and a batch goes to one");
            return Err(error.hint("add the tasks of each host by themselves"));
        };
        let passed_over: Vec<_> = unfit.into_iter().filter_map(|host| host.name).chain(tried.to_vec()).collect();
        self.fleet.next_candidate(first_needs, &passed_over).ok_or_else(|| {
            let message = format!("no host that fits is up for {}", first_needs.workspace);
            Code::HostUnreachable.error(message).remedy(Remedy::ListHosts)
        })
    }

    /// On the hosts that answer.
    async fn unfinished_if_named(&self, tasks: &[NewTask]) -> Result<Vec<Task>> {
        if tasks.iter().all(|task| task.name.is_none()) {
            return Ok(Vec::new());
        }
        let reader = Router { fleet: self.fleet.clone(), caller: self.reader() };
        Ok(reader.review_all(Review::default()).await?.tasks)
    }

    /// `host` sees to its own names, and knows a request that is repeated.
    fn require_free_names(&self, tasks: &[NewTask], unfinished: &[Task], host: &Slug) -> Result<()> {
        let owner = self.caller.view().owner();
        let elsewhere = unfinished.iter().filter(|task| task.owner == owner && task.host.as_ref() != Some(host));
        for other in elsewhere.filter(|task| task.name.is_some()) {
            if let Some(index) = tasks.iter().position(|task| task.name == other.name) {
                let message = format!("{} is the name of {}, on another host", other.label(), other.id);
                let error = Code::NameTaken.error(message).hint("choose another name, or finish that task first");
                return Err(error.field("name").in_task(index));
            }
        }
        Ok(())
    }
}

/// Of the tasks that name a workspace.
fn needs_of(tasks: &[NewTask]) -> Result<Vec<Requirements>> {
    let mut all = Vec::new();
    for (index, task) in tasks.iter().enumerate() {
        if let Place::Named(needs) = task.to_start().place().map_err(|error| error.in_task(index))? {
            all.push(needs);
        }
    }
    Ok(all)
}
