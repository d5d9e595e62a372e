//! The example bot, against a mock of the Bot API.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use tokio::sync::watch;

use crate::prelude::*;

#[derive(Default)]
struct Telegram {
    updates: Vec<Value>,
    /// When, which method, and its parameters. A message's id is its place here.
    sent: Vec<(Instant, String, Value)>,
    has_throttled: bool,
}

type Shared = Arc<watch::Sender<Telegram>>;

fn message(chat: &Value, id: usize, text: &Value) -> Value {
    json!({"message_id": id, "date": 1, "chat": {"id": chat, "type": "private"}, "text": text})
}

async fn api(State(telegram): State<Shared>, Path((_, method)): Path<(String, String)>, body: String) -> String {
    let (method, params): (_, Value) = (method.to_lowercase(), serde_json::from_str(&body).unwrap());
    if method == "getupdates" {
        let offset = params["offset"].as_u64().unwrap() as usize;
        let updates = telegram.subscribe().wait_for(|telegram| telegram.updates.len() > offset).await.unwrap().updates
            [offset..]
            .to_vec();
        return json!({"ok": true, "result": updates}).to_string();
    }
    let mut answer =
        json!({"ok": false, "error_code": 429, "description": "Too Many Requests", "parameters": {"retry_after": 1}});
    telegram.send_modify(|telegram| {
        if !params["reply_markup"].is_object() || std::mem::replace(&mut telegram.has_throttled, true) {
            let result = if method == "answercallbackquery" {
                json!(true)
            } else {
                message(&params["chat_id"], telegram.sent.len(), &json!("…"))
            };
            answer = json!({"ok": true, "result": result});
            telegram.sent.push((Instant::now(), method, params));
        }
    });
    answer.to_string()
}

fn deliver(telegram: &Shared, kind: &str, content: Value) {
    telegram.send_modify(|telegram| telegram.updates.push(json!({"update_id": telegram.updates.len(), kind: content})));
}

async fn sent(telegram: &Shared, wanted: impl Fn(&Value) -> bool, nth: usize) -> Value {
    let find = |telegram: &Telegram| {
        telegram.sent.iter().map(|(.., params)| params).filter(|params| wanted(params)).nth(nth).cloned()
    };
    let mut changes = telegram.subscribe();
    find(&tokio::time::timeout(PATIENCE, changes.wait_for(|telegram| find(telegram).is_some())).await.unwrap().unwrap())
        .unwrap()
}

#[tokio::test]
async fn the_bot_serves_allowed_chats_within_telegrams_limits() {
    let (world, telegram) = (World::default(), Shared::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut bot = world.program(built("examples/telegram"));
    bot.arg(".").env("TELEGRAM_TOKEN", "1:secret").env("TELEGRAM_CHATS", "10, 20");
    let bot = bot.env("TELEGRAM_API_URL", format!("http://{}", listener.local_addr().unwrap())).spawn().unwrap();
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/{token}/{method}", axum::routing::post(api)).with_state(telegram.clone()),
        )
        .into_future(),
    );

    let long_command = format!(": {}; env > wanted", (0..1100).map(|n| format!("w{n} ")).collect::<String>());
    let prompt = script([
        Step::bash(&long_command),
        Step::bash("touch refused"),
        Step::ask("Tabs?", &["yes", "no"]),
        Step::ask("Why?", &[]),
        Step::stream(1000),
    ]);
    deliver(&telegram, "message", message(&json!(99), 1, &json!("A stranger")));
    deliver(&telegram, "message", message(&json!(10), 1, &json!(prompt)));
    let press = |chat: i64, question: &Value, button: usize| {
        let (data, user) = (
            &question["reply_markup"]["inline_keyboard"][0][button]["callback_data"],
            json!({"id": chat, "is_bot": false, "first_name": "User"}),
        );
        assert!(data.as_str().unwrap().len() <= 64);
        deliver(
            &telegram,
            "callback_query",
            json!({"id": "1", "from": user, "chat_instance": "1", "data": data, "message": message(&json!(chat), 1, &json!("…"))}),
        );
    };
    let has_buttons = |params: &Value| params["reply_markup"].is_object();
    press(10, &sent(&telegram, has_buttons, 0).await, 0);
    let second = sent(&telegram, has_buttons, 1).await;
    press(20, &second, 0);
    sent(&telegram, |params| params["text"].as_str().is_some_and(|text| text.contains("does not exist")), 0).await;
    press(10, &second, 1);
    press(10, &sent(&telegram, has_buttons, 2).await, 0);
    sent(&telegram, |params| params["text"].as_str().is_some_and(|text| text.starts_with("Question: Why?")), 0).await;
    deliver(&telegram, "message", message(&json!(10), 2, &json!("Habit")));
    sent(&telegram, |params| params["text"].as_str().is_some_and(|text| text.ends_with("w999 ")), 0).await;
    signal(&bot, Signal::SIGTERM);
    Ran::from(bot).ok();

    assert_eq!(
        (world.repo.join("refused").exists(), world.read("wanted").contains("secret"), world.model.calls().len()),
        (false, false, 5)
    );
    assert!(["Answer: yes", "Answer: Habit"].iter().all(|answer| world.model.last_call().mentions(answer)));
    let telegram = telegram.borrow();
    let to_chats: Vec<_> = telegram.sent.iter().filter(|(_, method, _)| method != "answercallbackquery").collect();
    let texts = |method: &str| {
        to_chats.iter().filter(|sent| sent.1 == method).map(|sent| sent.2["text"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert!(to_chats.iter().all(|(.., params)| params["chat_id"] == 10 && params["parse_mode"].is_null()));
    assert!(to_chats.windows(2).all(|pair| pair[1].0 - pair[0].0 >= Duration::from_secs(1)));
    assert!(
        texts("sendmessage").iter().all(|text| text.encode_utf16().count() <= 4096)
            && texts("sendmessage").concat().contains(&long_command)
    );
    assert!(texts("editmessagetext").last().unwrap().starts_with("idle (completed), 5500 tokens"));
}
