use super::ring::{KEPT_BYTES, Ring, UNRECORDED_BYTES};
use crate::api::Entry;

fn answer(bytes: usize) -> Entry {
    Entry::Answer { text: "a".repeat(bytes).into() }
}

fn delta(text: &str) -> Entry {
    Entry::TextDelta { text: text.to_owned().into() }
}

fn ring_of(entries: impl IntoIterator<Item = Entry>) -> Ring {
    let mut ring = Ring::starting_after(10);
    for entry in entries {
        ring.push(entry, 0);
    }
    ring
}

fn numbers_after(ring: &Ring, seq: u64) -> Vec<u64> {
    ring.after(seq).map(|logged| logged.seq).collect()
}

#[test]
fn the_ring_numbers_on_from_where_the_ledger_stopped() {
    let ring = ring_of([answer(1), answer(1), answer(1)]);
    assert_eq!(numbers_after(&ring, 0), [11, 12, 13]);
    assert_eq!(numbers_after(&ring, 12), [13]);
    assert_eq!(ring.floor(), 10);
}

#[test]
fn the_ring_drops_an_entry_only_once_the_ledger_has_it() {
    let mut ring = ring_of([answer(KEPT_BYTES), answer(KEPT_BYTES), answer(1)]);
    assert_eq!(ring.floor(), 10);
    ring.mark_recorded(11);
    assert_eq!(numbers_after(&ring, 0), [12, 13]);
    ring.mark_recorded(13);
    assert_eq!(numbers_after(&ring, 0), [13]);
}

#[test]
fn the_ring_is_bounded_though_the_ledger_never_writes() {
    let half = answer(UNRECORDED_BYTES / 2);
    let ring = ring_of([half.clone(), half, answer(1)]);
    assert_eq!(numbers_after(&ring, 0), [12, 13]);
}

#[test]
fn the_ledger_gets_no_delta_and_nothing_twice() {
    let mut ring = ring_of([answer(1), delta("a"), answer(1), delta("b")]);
    ring.mark_recorded(11);
    ring.mark_recorded(10);
    let (entries, through) = ring.unrecorded();
    assert_eq!(entries.iter().map(|logged| logged.seq).collect::<Vec<_>>(), [13]);
    assert_eq!(through, 14);
}

#[test]
fn an_answer_that_was_cut_off_is_put_together_from_its_deltas() {
    let notice = Entry::Notice { text: "Between".to_owned().into() };
    let mut ring = ring_of([delta("Earlier"), answer(1), delta("Half "), notice, delta("of it")]);
    assert_eq!(ring.unfinished_answer().as_deref(), Some("Half of it"));
    ring.push(answer(1), 0);
    assert_eq!(ring.unfinished_answer(), None);
}
