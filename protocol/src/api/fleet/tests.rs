use serde_json::json;

use super::*;

fn host() -> Host {
    let fields = json!({
        "name": "a", "state": "up", "slots": 8, "open": 2, "queued": 3, "labels": {"os": "linux"}, "workspaces": ["app"],
    });
    serde_json::from_value(fields).unwrap()
}

#[test]
fn a_hosts_own_queue_takes_its_slots_first_and_one_that_is_not_up_has_none() {
    let hosts = [host(), Host { queued: 9, ..host() }, Host { state: HostState::Draining, ..host() }];
    assert_eq!(hosts.map(|host| host.free_slots()), [3, 0, 0]);
}

#[test]
fn a_host_must_have_the_workspace_the_name_and_every_label() {
    let cases = [
        (json!({"workspace": "app", "labels": {}}), true),
        (json!({"workspace": "app", "on": "a", "labels": {"os": "linux"}}), true),
        (json!({"workspace": "other", "labels": {}}), false),
        (json!({"workspace": "app", "on": "b", "labels": {}}), false),
        (json!({"workspace": "app", "labels": {"os": "mac"}}), false),
        (json!({"workspace": "app", "labels": {"os": "linux", "gpu": "yes"}}), false),
    ];
    for (fields, are_met) in cases {
        let requirements: Requirements = serde_json::from_value(fields.clone()).unwrap();
        assert_eq!(requirements.are_met_by(&host()), are_met, "{fields}");
    }
}
