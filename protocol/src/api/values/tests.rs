use std::str::FromStr;

use super::*;

#[track_caller]
fn check<T: FromStr>(taken: &[&str], refused: &[&str]) {
    for text in taken {
        assert!(text.parse::<T>().is_ok(), "{text:.80?} is refused");
    }
    for text in refused {
        assert!(text.parse::<T>().is_err(), "{text:.80?} is taken");
    }
}

#[track_caller]
fn check_longest<T: FromStr>(start: &str, bytes: usize) {
    let longest = start.to_owned() + &"a".repeat(bytes - start.len());
    check::<T>(&[&longest], &[&format!("{longest}a"), "", " \n"]);
}

#[test]
fn each_text_has_a_longest_length_and_is_never_blank() {
    check_longest::<Prompt>("", 524_288);
    check_longest::<ModelSelector>("", 128);
    check_longest::<Folder>("/", 4096);
    check_longest::<SessionRef>("", 128);
    check_longest::<OmpSessionRef>("", 64);
    check_longest::<OwnerKey>("", 256);
    check_longest::<Name>("", 128);
    check_longest::<Slug>("", 64);
    check_longest::<Revision>("", 256);
    check_longest::<CommitMessage>("", 16_384);
}

#[test]
fn nothing_that_goes_on_a_command_line_or_into_a_path_can_pass_for_something_else() {
    check::<ModelSelector>(&["a/b:free"], &["--yolo", "a b", "a\u{7}"]);
    check::<Folder>(&["/a b"], &["a", "/a\0"]);
    check::<OmpSessionRef>(&["01a2-d6", "omp_12ab"], &["abc", "-abcd", "../abcd", "ab_cd"]);
    check::<Slug>(&["a-b_c.d"], &["-a", "a..b", "a.", "a/b", "a*"]);
    check::<Revision>(&["origin/main~2"], &["--all", "^main", "a\nb"]);
    check::<CommitId>(&[&"a".repeat(40), &"0".repeat(64)], &[&"a".repeat(41), &"g".repeat(40)]);
    check::<CommitMessage>(&["a\n\nb"], &["a\0"]);
    check::<SessionId>(&["omp_0123456789ab"], &["0123456789ab", "omp_0123456789a", "omp_0123456789ag"]);
    check::<OwnerKey>(&["bot/é 1"], &["a\nb", "a\tb", "a\u{200b}"]);
}

#[test]
fn a_count_is_from_one_to_its_most() {
    check::<Limit<50>>(&["1", "50"], &["0", "51", "-1", "many"]);
    assert_eq!(usize::from("7".parse::<Limit<50>>().unwrap()), 7);
}

#[test]
fn a_word_is_read_in_any_case_and_a_refusal_lists_the_words() {
    assert_eq!("FOLLOWUP".parse(), Ok(SendMode::FollowUp));
    assert_eq!("both".parse::<WaitMode>().unwrap_err().to_string(), "must be one of all, any");
}

#[test]
fn an_id_is_found_by_its_start_in_any_case_with_or_without_omp() {
    let id = SessionId::from_random(0xabcd_ef01_2345_6789);
    assert_eq!(&*id, "omp_abcdef012345");
    for reference in ["ABC", "omp_abc", "om"] {
        assert!(id.starts_with(&reference.parse::<SessionRef>().unwrap().prefix()), "{reference}");
    }
    assert_eq!(SessionRef::from(id.clone()).prefix(), *id);
}
