//! `trust`, `reload` and `settings`.

use std::path::PathBuf;

use lemon_omp_protocol::api::{Class, params};
use lemon_omp_protocol::text::reveal;

use crate::format::{self, BOLD, paint};
use crate::prompt::{confirms, folder};
use crate::table::{Cell, table};
use crate::{Context, Outcome};

#[derive(clap::Args)]
pub struct Trust {
    /// Any folder of the project
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Stop loading it instead
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl Trust {
    pub async fn run(self, context: &Context) -> Outcome {
        let (cwd, client, screen) = (folder(&self.cwd)?, context.connect().await?, context.screen);
        if self.revoke {
            return screen
                .result(&client.call(params::Distrust { cwd }).await?, |_| "it is no longer loaded".to_owned());
        }
        let shown = client.call(params::Trust { cwd: cwd.clone(), confirm: None }).await?;
        if !self.yes {
            screen.result(&shown, |file| {
                let heading = paint(BOLD, format::path(&file.path));
                reveal(&file.text).lines().fold(heading, |text, line| format!("{text}\n│ {line}"))
            })?;
            if screen.json || !confirms("It will run with all your rights. Trust it?") {
                return Err(Class::OperationFailed
                    .error("it was not trusted")
                    .hint("answer yes on a terminal, or add --yes")
                    .into());
            }
        }
        let trusted = client.call(params::Trust { cwd, confirm: Some(shown.confirm) }).await?;
        screen.result(&trusted, |file| format!("trusted and loaded {}", format::path(&file.path)))
    }
}

#[derive(clap::Args)]
pub struct Reload {}

impl Reload {
    pub async fn run(self, context: &Context) -> Outcome {
        context.screen.result(&context.connect().await?.call(params::Reload {}).await?, |reloaded| {
            match &reloaded.files[..] {
                [] => "there is no init file".to_owned(),
                files => {
                    files.iter().map(|path| format!("loaded {}", format::path(path))).collect::<Vec<_>>().join("\n")
                }
            }
        })
    }
}

#[derive(clap::Args)]
pub struct Settings {
    /// Any folder of the project whose settings are meant
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
}

impl Settings {
    pub async fn run(self, context: &Context) -> Outcome {
        let params = params::GetSettings { cwd: Some(folder(&self.cwd)?) };
        context.screen.result(&context.connect().await?.call(params).await?, |list| {
            let rows =
                list.settings.iter().map(|it| vec![Cell::new(&it.name), Cell::prose(&it.value), Cell::new(&it.doc)]);
            table(&["SETTING", "VALUE", "MEANING"], rows)
        })
    }
}
