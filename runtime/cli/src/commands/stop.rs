use lemon_omp_client::wait_for_exit;
use lemon_omp_protocol::api::counted;
use lemon_omp_protocol::api::params::Shutdown;

use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct StopArgs {
    /// Admit nothing more, and let the running turns finish first
    #[arg(long)]
    drain: bool,
}

impl StopArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let target = context.target()?;
        let Some(client) = target.connect(None).await? else {
            let nothing = serde_json::json!({"pid": null, "live": 0});
            return context.screen.result(&nothing, |_| "no daemon is running".to_owned());
        };
        let stopping = client.call_patiently(Shutdown { drain: Some(self.drain) }).await?;
        if self.drain && stopping.live > 0 {
            context.screen.note("waiting for the turns to end; the daemon goes on draining if you leave");
        }
        if stopping.merging > 0 {
            let merges = counted(stopping.merging as u64, "merge");
            if self.drain {
                context.screen.note(&format!("waiting for {merges}; `lemon-omp stop` ends their hooks"));
            } else {
                context.screen.note(&format!("ending {merges}; each lands whole or not at all"));
            }
        }
        client.closed().await;
        if let Some(state_dir) = target.state_dir() {
            wait_for_exit(state_dir).await;
        }
        context.screen.result(&stopping, |stopping| match stopping.live {
            0 => format!("stopped the daemon (pid {})", stopping.pid),
            live => format!("stopped the daemon (pid {}) and {}", stopping.pid, counted(live as u64, "open session")),
        })
    }
}
