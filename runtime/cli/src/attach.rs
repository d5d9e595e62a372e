//! `--attach`: files that go with a prompt, as they are now.
//!
//! Text goes into the prompt itself, so it reaches any daemon whole. An image is copied to the state folder and named
//! with `@`, from where omp reads it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lemon_omp_actors::{folders, ids};
use lemon_omp_protocol::api::Prompt;
use lemon_omp_protocol::api::params::ListHosts;
use lemon_omp_protocol::{attachment, mentions};
use sha2::{Digest, Sha256};

use crate::exit::CommandError;
use crate::input::read_text;
use crate::{CommandContext, CommandResult};

/// omp passes over a larger image.
const MAX_BYTES: u64 = 25 << 20;
/// Far longer than a task waits in the queue.
const IMAGES_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Args)]
pub struct AttachArgs {
    /// Send this text file or image with it; give it once for each
    #[arg(long = "attach", value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// What follows the prompt.
pub struct Attached(String);

impl AttachArgs {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub async fn read(&self, context: &CommandContext) -> CommandResult<Attached> {
        let mut attached = String::new();
        for path in &self.files {
            let name = path.display().to_string();
            let bytes = content(path).map_err(|error| CommandError::usage(format!("cannot attach {name}: {error}")))?;
            let body = match image_type(&bytes) {
                Some(extension) => {
                    let copy = keep_image(context, &name, &bytes, extension).await?;
                    format!("@\"{}\"", copy.display())
                }
                None => {
                    let text = read_text(&bytes[..], &format!("{name} is no PNG, JPEG, GIF or WebP image, and"))?;
                    without_mentions(&text)
                }
            };
            attached += &attachment::block(&name, &body);
        }
        Ok(Attached(attached))
    }
}

impl Attached {
    pub fn after(&self, prompt: &Prompt) -> CommandResult<Prompt> {
        format!("{prompt}{}", self.0)
            .try_into()
            .map_err(|rule| CommandError::usage(format!("with its attachments, the prompt {rule}")))
    }
}

/// omp would send the model each file that the text names with `@`, and a log can name `.env`.
fn without_mentions(text: &str) -> String {
    let escaped = mentions::escape(text);
    if escaped == text {
        return escaped;
    }
    format!("(A backslash was put before each at sign that begins a word.)\n{escaped}")
}

fn content(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it has more than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// The types that omp takes.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        _ => None,
    }
}

async fn keep_image(context: &CommandContext, name: &str, bytes: &[u8], extension: &str) -> CommandResult<PathBuf> {
    if !worker_shares_state_dir(context).await? {
        return Err(CommandError::usage(format!(
            "cannot attach {name}: an image reaches only a daemon of your own that is in no fleet; \
             put it where the worker can read it, and name it as @path"
        )));
    }
    let folder = folders::images(&context.state_dir.path);
    // By its content, so that a repeat with the same idempotency key is the same request.
    let copy = folder.join(&ids::hex(&Sha256::digest(bytes))[..32]).with_extension(extension);
    folders::make_private(&folder)?;
    remove_old(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&copy).map_err(io::Error::from)?;
    Ok(copy)
}

async fn worker_shares_state_dir(context: &CommandContext) -> CommandResult<bool> {
    if context.target()?.state_dir().is_none() {
        return Ok(false);
    }
    let list = context.call(ListHosts {}).await?;
    Ok(list.hosts.len() <= 1)
}

fn remove_old(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > IMAGES_KEPT_FOR) {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}
