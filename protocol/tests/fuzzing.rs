//! Real recordings, damaged at random.

mod seed;

use base64::prelude::{BASE64_STANDARD, Engine};
use lemon_omp_protocol::omp::catalog::Catalog;
use lemon_omp_protocol::omp::history::{Header, Summary, messages_from_the_end};
use lemon_omp_protocol::omp::{Decoder, Frame, StderrTail};
use lemon_omp_protocol::text::{Sanitizer, Untrusted, reveal};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

const SPLINTERS: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"\n",
    b"{",
    b"}",
    b"[",
    b",",
    b":",
    b"null",
    b"-1",
    b"1e999",
    b"18446744073709551616",
    b"\\u",
    b"\\ud83d",
    b"\\udc00",
    b"\\u001b[",
    b"\\u202e",
    b"\xff",
    b"\xe2\x80",
    b"\0",
    b"\"type\":\"",
];

fn lines(names: &[&str]) -> Vec<Vec<u8>> {
    let read = |name| std::fs::read(format!("{}/tests/recordings/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let all: Vec<u8> = names.iter().flat_map(read).collect();
    all.split_inclusive(|byte| *byte == b'\n').filter(|line| line.len() < 4000).map(<[u8]>::to_vec).collect()
}

/// A few lines, with some stretches replaced by bytes that matter to a parser.
fn damaged(names: &[&str]) -> impl Strategy<Value = Vec<u8>> + use<> {
    let splinter = prop_oneof![select(SPLINTERS).prop_map(<[u8]>::to_vec), prop::collection::vec(any::<u8>(), 0..4)];
    let edits = prop::collection::vec((any::<Index>(), 0..8usize, splinter), 0..5);
    (prop::collection::vec(select(lines(names)), 1..5), edits).prop_map(|(lines, edits)| {
        let mut bytes = lines.concat();
        for (place, length, splinter) in edits {
            let at = place.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + length), splinter);
        }
        bytes
    })
}

fn decode(bytes: &[u8], piece: usize) -> Vec<Frame> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    bytes.chunks(piece).for_each(|piece| decoder.feed(piece, &mut frames));
    frames
}

fn is_clean(text: &str) -> bool {
    !text.contains(|letter: char| {
        (letter.is_control() && !"\n\t".contains(letter)) || ('\u{202a}'..='\u{202e}').contains(&letter)
    })
}

const FRAMES: &[&str] = &["plain-turn", "tool-turn", "subagent"];

proptest! {
    #![proptest_config(seed::config())]

    #[test]
    fn damage_costs_only_its_own_lines_however_the_bytes_are_cut(bytes in damaged(FRAMES), piece in 1..300usize) {
        let bytes = [&bytes[..], b"\n{\"type\":\"session_settled\"}\n"].concat();
        let frames = decode(&bytes, piece);
        prop_assert_eq!(frames.last(), Some(&Frame::SessionSettled));
        prop_assert_eq!(frames, decode(&bytes, usize::MAX));
    }

    #[test]
    fn any_delta_skims_as_it_parses(
        kind in select(&["text_delta", "thinking_delta", "toolcall_delta", "text_end"][..]),
        delta in prop_oneof![any::<String>(), "[\\x1b\\[m\"\\\\\\n😀u ]{0,12}"],
        escapes in prop::collection::vec(select(&["\\ud83d", "\\ude00", "\\u0041", "\\/"][..]), 0..3),
        index in any::<u32>(),
        piece in 1..200usize,
    ) {
        let delta = json!(delta).to_string().replacen('"', &format!("\"{}", escapes.concat()), 1);
        let line = format!(r#"{{"type":"message_update","assistantMessageEvent":{{"type":"{kind}","contentIndex":{index},"delta":{delta},"partial":{{"delta":"other"}}}}}}"#) + "\n";
        // A leading blank keeps a line from being skimmed.
        let parsed = decode(format!(" {line}").as_bytes(), usize::MAX);
        prop_assert_eq!(parsed.len(), usize::from(kind != "text_end"));
        prop_assert_eq!(decode(line.as_bytes(), piece), parsed);
    }

    #[test]
    fn chunks_give_their_frame_whole_or_not_at_all(line in select(lines(FRAMES)), size in 20..900usize, swaps in prop::collection::vec(any::<(Index, Index, bool)>(), 0..3)) {
        let pieces: Vec<_> = line.chunks(size).collect();
        let chunk = |(index, piece)| json!({"type": "rpc_chunk", "chunkId": "a", "index": index, "count": pieces.len(), "data": BASE64_STANDARD.encode(piece)}).to_string() + "\n";
        let mut chunks: Vec<_> = pieces.iter().enumerate().map(chunk).collect();
        for (one, other, is_lost) in &swaps {
            chunks.swap(one.index(pieces.len()), other.index(pieces.len()));
            if *is_lost {
                chunks[one.index(pieces.len())].clear();
            }
        }
        let joined = decode(chunks.concat().as_bytes(), 100);
        prop_assert!(joined == decode(&line, usize::MAX) || (joined.is_empty() && !swaps.is_empty()));
    }

    #[test]
    fn a_damaged_session_file_gives_only_clean_text(bytes in damaged(&["history/clean-exit", "history/titled", "history/killed-mid-turn"])) {
        let (summary, mut stderr) = (Summary::read(&bytes, &bytes, true), StderrTail::default());
        stderr.push(&bytes);
        let texts = messages_from_the_end(&bytes, 2000).take(5).map(|(_, message)| message.text);
        let id = Header::find(&bytes).map(|header| (header.created_at(), header.id).1);
        prop_assert!(texts.chain(summary.title).chain(summary.model).chain(id).chain(stderr.reason()).all(|text| is_clean(&text)));
        prop_assert!(Catalog::parse(&bytes).is_none());
    }

    #[test]
    fn any_text_is_cleaned_for_good(pieces in prop::collection::vec("(?s)(.|[\\x00-\\x1f\\x7f-\\x9f\\[\\]\\x{202e}]){0,8}", 0..6)) {
        let (mut sanitizer, whole) = (Sanitizer::default(), Untrusted::new(&pieces.concat()));
        prop_assert_eq!(pieces.iter().map(|piece| sanitizer.clean(piece).to_string()).collect::<String>(), &*whole);
        prop_assert!(is_clean(&whole) && is_clean(&reveal(&pieces.concat())));
        prop_assert_eq!(Untrusted::new(&whole), whole);
    }
}
