//! An editor's prompt as one text.

use agent_client_protocol::v1::schema as acp;
use lemon_omp_protocol::api::Prompt;

/// An embedded file that would make it too long is named instead, and omp reads it from the disk.
pub fn prompt(blocks: &[acp::ContentBlock]) -> Result<Prompt, String> {
    let mut text = join(blocks, true)?;
    if text.len() > Prompt::MAX_BYTES {
        text = join(blocks, false)?;
    }
    Prompt::try_from(text).map_err(|rule| rule.to_string())
}

fn join(blocks: &[acp::ContentBlock], embeds_files: bool) -> Result<String, String> {
    blocks.iter().map(|block| text_of(block, embeds_files)).collect()
}

fn text_of(block: &acp::ContentBlock, embeds_files: bool) -> Result<String, String> {
    match block {
        acp::ContentBlock::Text(content) => Ok(content.text.clone()),
        acp::ContentBlock::ResourceLink(link) => Ok(mention(&link.uri)),
        acp::ContentBlock::Resource(acp::EmbeddedResource {
            resource: acp::EmbeddedResourceResource::TextResourceContents(resource),
            ..
        }) => {
            if !embeds_files && resource.uri.starts_with("file:") {
                return Ok(mention(&resource.uri));
            }
            Ok(format!("\n<context uri={:?}>\n{}\n</context>\n", resource.uri, resource.text))
        }
        _ => Err("can hold only text, links and embedded text".to_owned()),
    }
}

fn mention(uri: &str) -> String {
    match url::Url::parse(uri).ok().and_then(|url| url.to_file_path().ok()) {
        Some(path) => format!(" @\"{}\" ", path.display()),
        None => format!(" {uri} "),
    }
}
