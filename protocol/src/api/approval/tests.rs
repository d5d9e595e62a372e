use super::*;

#[test]
fn only_a_persons_yes_approves_and_only_a_lasting_one_makes_a_grant() {
    for word in Decision::WORDS {
        let decision: Decision = word.parse().unwrap();
        let reach = match *word {
            "approve_session" => Some(Reach::Session),
            "approve_agent" => Some(Reach::Owner),
            "approve_global" => Some(Reach::Everyone),
            _ => None,
        };
        assert_eq!((decision.approves(), decision.reach()), (word.starts_with("approve_"), reach), "{word}");
    }
}

#[test]
fn each_choice_is_the_decision_of_the_same_name() {
    for word in Choice::WORDS {
        assert_eq!(Decision::from(word.parse::<Choice>().unwrap()).as_str(), *word);
    }
}
