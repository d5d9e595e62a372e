//! `--attach`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lemon_omp_input::attachment::{self, Attached};

use crate::exit::CommandError;
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct AttachArgs {
    /// Send this text file or image with it; give it once for each
    #[arg(long = "attach", value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl AttachArgs {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub async fn read(&self, context: &CommandContext) -> CommandResult<Attached> {
        let mut attached = Attached::default();
        for path in &self.files {
            let name = path.display().to_string();
            let bytes = content(path).map_err(|error| CommandError::usage(format!("cannot attach {name}: {error}")))?;
            let is_shared = attachment::image_type(&bytes).is_some() && worker_shares_state_dir(context).await?;
            attached.add(&name, bytes, is_shared.then_some(&context.state_dir.path)).map_err(CommandError::Usage)?;
        }
        Ok(attached)
    }
}

/// With one byte more than may be attached, if it has that.
fn content(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(attachment::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

async fn worker_shares_state_dir(context: &CommandContext) -> CommandResult<bool> {
    Ok(context.target()?.state_dir().is_some() && attachment::stays_on_host(&context.connect().await?).await?)
}
