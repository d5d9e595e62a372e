use super::*;

fn later(text: &str, labels: &[&str], multi: bool) -> LaterQuestion {
    let option = |label: &&str| QuestionOption { label: Untrusted::new(label), description: None, recommended: false };
    let options = labels.iter().map(option).collect();
    LaterQuestion { id: text.parse().unwrap(), text: Untrusted::new(text), options, multi }
}

fn question(labels: &[&str], multi: bool) -> Question {
    later("Which?", labels, multi).put(Vec::new(), Vec::new(), 0)
}

fn read(question: &Question, text: &str) -> String {
    question.read_answer(&[], Some(text)).unwrap().to_string()
}

#[test]
fn an_answer_is_a_number_or_a_label_or_else_the_persons_own_words() {
    let single = question(&["SQLite", "Postgres, hosted"], false);
    assert_eq!(read(&single, " 2 "), "Postgres, hosted");
    assert_eq!(read(&single, "sqlite"), "SQLite");
    for own_words in ["0", "3", "1,2", "1 is too slow", "neither"] {
        assert_eq!(read(&single, own_words), own_words);
    }
}

#[test]
fn several_options_are_chosen_only_where_every_word_names_one() {
    let multi = question(&["red", "dark green", "blue"], true);
    assert_eq!(read(&multi, "3, 1, 3"), "red; blue");
    assert_eq!(read(&multi, "1 3"), "red; blue");
    assert_eq!(read(&multi, "dark green,blue"), "dark green; blue");
    assert_eq!(read(&multi, "1, not 3"), "1, not 3");
    assert_eq!(read(&multi, ","), ",");
}

#[test]
fn a_number_that_is_also_another_options_label_is_not_guessed_at() {
    let workers = question(&["2", "4", "3"], false);
    assert_eq!(workers.read_answer(&[], Some("2")).unwrap_err().code(), Some(Code::InvalidParams));
    assert_eq!([read(&workers, "4"), read(&workers, "3"), read(&workers, "option 2")], ["4", "3", "4"]);
    assert_eq!(&*workers.read_answer(&[2], None).unwrap(), "4");
}

#[test]
fn options_that_are_given_as_such_are_checked_and_may_have_words_beside_them() {
    let single = question(&["a", "b"], false);
    assert_eq!(&*single.read_answer(&[1], Some("2")).unwrap(), "a\n2");
    for numbers in [&[0][..], &[3], &[1, 2]] {
        assert!(single.read_answer(numbers, None).is_err(), "{numbers:?}");
    }
    assert!(single.read_answer(&[], None).is_err());
    assert!(single.read_answer(&[], Some("\u{1b}[0m")).is_err());
}

#[test]
fn the_model_is_told_all_answers_after_the_last() {
    let first = later("Which?", &[], false).put(Vec::new(), vec![later("Why?", &[], false)], 0);
    assert_eq!(first.heading(), "Question 1 of 2");
    let AfterAnswer::Ask(second) = first.after(Untrusted::new("This"), 5) else { panic!("one is left") };
    assert_eq!((&*second.heading(), &*second.id, second.asked_at), ("Question 2 of 2", "Why?", 5));
    let told = "The user has answered.\n\nQuestion: Which?\nAnswer: This\n\nQuestion: Why?\nAnswer: Because";
    assert_eq!(second.after(Untrusted::new("Because"), 9), AfterAnswer::TellModel(told.to_owned()));
}
