use super::*;

fn key(text: &str) -> OwnerKey {
    text.parse().unwrap()
}

fn owner(text: &str) -> Owner {
    Some(key(text)).into()
}

#[test]
fn a_bot_sees_its_conversations_and_a_conversation_only_itself() {
    let owners = [Owner::Operator, owner("bot"), owner("bot/1"), owner("bot/12"), owner("bot2")];
    let seen_by = |view: View| owners.each_ref().map(|owner| view.sees(owner));
    assert_eq!(seen_by(View::Everything), [true; 5]);
    assert_eq!(seen_by(View::Namespace(key("bot"))), [false, true, true, true, false]);
    assert_eq!(seen_by(View::Only(key("bot/1"))), [false, false, true, false, false]);
}

#[test]
fn a_caller_acts_only_for_owners_below_itself() {
    let bot = View::Namespace(key("bot"));
    assert_eq!((bot.owner(), View::Everything.owner()), (owner("bot"), Owner::Operator));
    assert_eq!((bot.key_of(&key("1")), View::Everything.key_of(&key("1"))), (Ok(key("bot/1")), Ok(key("1"))));
    assert_eq!(bot.key_of(&key(&"a".repeat(256))).unwrap_err().class, Class::InvalidParams);
    assert_eq!(View::Only(key("bot/1")).key_of(&key("2")).unwrap_err().class, Class::Forbidden);
}

#[test]
fn a_bots_conversations_share_a_namespace_and_each_has_its_own_approvals() {
    let id = SessionId::from_random(0);
    let (chat, operator) = (owner("bot/1/thread"), Owner::Operator);
    assert_eq!([chat.namespace(), operator.namespace()], ["bot/", ""]);
    assert_eq!([chat.session_key(&id), operator.session_key(&id)], ["bot/1/thread", "omp:operator:omp_000000000000"]);
}
