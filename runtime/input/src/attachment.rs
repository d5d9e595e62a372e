//! Files that go with a prompt, as they are now.
//!
//! Text goes into the prompt itself, so it reaches any daemon whole. An image is copied to the state folder and named
//! with `@`, from where omp reads it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lemon_omp_actors::{folders, ids};
use lemon_omp_protocol::api::params::ListHosts;
use lemon_omp_protocol::api::{Call, Class, Prompt, Result, failure};
use lemon_omp_protocol::{attachment, mentions};
use sha2::{Digest, Sha256};

/// omp passes over a larger image.
pub const MAX_BYTES: usize = 25 << 20;
/// Far longer than a task waits in the queue.
const IMAGES_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// What follows the prompt.
#[derive(Default)]
pub struct Attached(String);

impl Attached {
    /// `state_dir` is the one that the worker's daemon has, if that can be written from here.
    pub fn add(&mut self, name: &str, bytes: Vec<u8>, state_dir: Option<&Path>) -> Result<()> {
        let refusal = |cause: &str| Class::InvalidParams.error(format!("cannot attach {name}: {cause}"));
        if bytes.len() > MAX_BYTES {
            return Err(refusal(&format!("it has more than {} MiB", MAX_BYTES >> 20)));
        }
        let body = match (image_type(&bytes), state_dir) {
            (Some(extension), Some(state_dir)) => {
                let copy = keep_image(state_dir, &bytes, extension);
                format!("@\"{}\"", copy.map_err(|error| failure(format!("cannot keep {name}: {error}")))?.display())
            }
            (Some(_), None) => {
                return Err(refusal(
                    "an image reaches only a daemon of your own that is in no fleet; \
                     put it where the worker can read it, and name it as @path",
                ));
            }
            (None, _) => {
                without_mentions(&crate::text(bytes, &format!("{name} is no PNG, JPEG, GIF or WebP image, and"))?)
            }
        };
        self.0 += &attachment::block(name, &body);
        Ok(())
    }

    pub fn after(&self, prompt: &Prompt) -> Result<Prompt> {
        let whole = format!("{prompt}{}", self.0).try_into();
        whole.map_err(|rule| Class::InvalidParams.error(format!("with its attachments, the prompt {rule}")))
    }
}

/// In a fleet a worker may run on another host, which lacks this one's images.
pub async fn stays_on_host(omp: &impl Call) -> Result<bool> {
    Ok(omp.call(ListHosts {}).await?.hosts.len() <= 1)
}

/// omp would send the model each file that the text names with `@`, and a log can name `.env`.
fn without_mentions(text: &str) -> String {
    let escaped = mentions::escape(text);
    if escaped == text {
        return escaped;
    }
    format!("(A backslash was put before each at sign that begins a word.)\n{escaped}")
}

/// The extension, for the types that omp takes.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        _ => None,
    }
}

fn keep_image(state_dir: &Path, bytes: &[u8], extension: &str) -> io::Result<PathBuf> {
    let folder = folders::images(state_dir);
    // By its content, so that a repeat with the same idempotency key is the same request.
    let copy = folder.join(&ids::hex(&Sha256::digest(bytes))[..32]).with_extension(extension);
    folders::make_private(&folder)?;
    remove_old(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&copy)?;
    Ok(copy)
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
