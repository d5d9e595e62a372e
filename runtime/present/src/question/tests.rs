use super::*;

fn colours(multi: bool) -> Question {
    let options = ["red", "red", "blue"].map(|label| json!({"label": label, "recommended": true}));
    let question =
        json!({"id": "q", "text": "?", "options": options, "multi": multi, "askedAt": 0, "earlier": [], "later": []});
    serde_json::from_value(question).unwrap()
}

fn chosen(question: &Question, action: &str, content: Value) -> Option<Vec<usize>> {
    let result = json!({"action": action, "content": content});
    read_form(&SessionId::from_random(0), question, &result).unwrap()?.options
}

#[test]
fn what_is_chosen_in_a_form_is_read_back_by_number() {
    let fields = |question| form(&SessionId::from_random(0), question)["requestedSchema"]["properties"].take();
    let [single, multi] = [false, true].map(colours);
    assert_eq!(chosen(&single, "accept", json!({"option": fields(&single)["option"]["enum"][1]})), Some(vec![2]));

    let boxes = fields(&multi);
    let ticks = boxes.as_object().unwrap().iter().map(|(name, field)| (name, field["title"] != "2. red"));
    assert_eq!(chosen(&multi, "accept", ticks.map(|(name, tick)| (name.clone(), tick)).collect()), Some(vec![1, 3]));
}

#[test]
fn a_form_that_is_declined_or_left_empty_is_no_answer() {
    let question = colours(false);
    assert_eq!(chosen(&question, "decline", json!({"option": "1. red"})), None);
    assert_eq!(chosen(&question, "accept", json!({"words": " "})), None);
    assert_eq!(chosen(&question, "accept", json!({"approve": true})), None);
}
