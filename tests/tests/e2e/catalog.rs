//! `models` and `status`.

use crate::prelude::*;

#[test]
fn models_are_listed_cheapest_first_with_honest_prices() {
    let world = World::default();
    insta::assert_snapshot!(world.cli(&["models"]).ok().stdout, @r"
    MODEL             CONTEXT  IN / OUT PER MILLION  NAME
    mock/vendor/free  200,000  FREE                  vendor/free
    mock/big          200,000  $3 / $15              big
    mock/unpriced     200,000  no listed price       unpriced
    ");
    let selectors = |options: &[&str]| {
        world.json(&[&["models"], options].concat()).json()["models"]
            .as_array()
            .unwrap()
            .iter()
            .map(|model| model["selector"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(selectors(&["--free"]), ["mock/vendor/free"]);
    assert_eq!(selectors(&["BIG", "--provider", "mock", "--limit", "1"]), ["mock/big"]);
    assert!(world.model.calls().is_empty());
    world.cli(&["doctor"]).ok().says("3 models");
}

#[test]
fn omp_is_asked_once_until_it_is_replaced() {
    let world = World::default().with_wrapper("echo \"$1\" >> \"$HOME/asked\"\nexec omp \"$@\"");
    let at_once: Vec<_> =
        ["models", "status", "models", "status", "models"].iter().map(|command| world.spawn(&[command])).collect();
    at_once.into_iter().for_each(|command| _ = Ran::from(command).ok());
    world.cli(&["status"]).says(OMP_VERSION);
    assert_eq!(world.sh("sort ~/asked"), "--version\nmodels");
    world.sh("touch -d tomorrow \"$LEMON_OMP_BIN\"");
    world.cli(&["models"]).ok();
    assert_eq!(world.sh("sort ~/asked"), "--version\nmodels\nmodels");
}

#[test]
fn a_catalog_that_hangs_times_out_and_leaves_no_process() {
    let world = World::default();
    let nap = world.nap();
    let world = world.with_wrapper(&format!("setsid /bin/sleep {nap} &\nwait"));
    assert_eq!(code(world.json(&["models"]).says("longer than 20s"), 1), "OMP_CATALOG_FAILED");
    assert_eq!(world.sleepers(), []);
}

#[test]
fn doctor_names_each_failure_with_its_cure() {
    let world = World::default();
    std::fs::remove_file(world.home.join(".omp/agent/models.yml")).unwrap();
    world.write_script("../bin/git", "echo git version 2.20.1");
    let path = format!("{}:{}", world.root().join("bin").display(), world.environment["PATH"]);
    let report = world.with("PATH", path).json(&["doctor"]).exits(1).json();
    let failed: Vec<_> = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false).collect();
    assert_eq!(failed.iter().map(|check| &check["name"]).collect::<Vec<_>>(), ["git", "models"]);
    assert!(failed.iter().all(|check| check["cure"].is_string()));
}
