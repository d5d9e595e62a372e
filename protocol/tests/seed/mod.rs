//! Where the random cases come from. `SEED` chooses them, and `PROPTEST_CASES` says how many to run.

use proptest::test_runner::{Config, RngSeed};

/// With no `SEED` every run has the same cases, so that a change alone can make a test fail.
pub fn config() -> Config {
    let seed = match std::env::var("SEED") {
        Ok(seed) => seed.parse().expect("SEED must be a whole number"),
        Err(_) => 1,
    };
    let config = Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    // The test runner shows this only if the test fails.
    println!("to replay this run: SEED={seed} PROPTEST_CASES={}", config.cases);
    config
}
