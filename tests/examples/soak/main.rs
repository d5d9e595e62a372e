//! `soak SECONDS`: real daemons, real git and real omp among stand-ins, under a rain of faults. `tests/fault-run` runs
//! it, with a small disk of its own as `TMPDIR` and a `JOURNAL` folder outside that.
//!
//! One daemon is killed, stopped and has its clock changed. The other lives throughout, so its growth can be seen.

mod faults;
mod host;
mod user;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use host::Host;

const ROUNDS: u32 = 10;
const USERS: u64 = 3;

type Counts = BTreeMap<&'static str, u64>;

fn main() {
    let seconds: u64 = std::env::args().nth(1).and_then(|seconds| seconds.parse().ok()).expect("usage: soak SECONDS");
    let hosts = [Host::start(true), Host::start(false)];
    let (mut rain, mut counts, mut sizes) = (faults::Rain::with_seed(1), Counts::new(), Vec::new());
    for round in 0..u64::from(ROUNDS) {
        let until = Instant::now() + Duration::from_secs(seconds) / ROUNDS;
        std::thread::scope(|threads| {
            let mut running = vec![threads.spawn(|| rain.fall(&hosts, until))];
            for (number, host) in (0..2 * USERS).zip(hosts.iter().cycle()) {
                running.push(threads.spawn(move || user::work(host, round * 100 + number, until)));
            }
            for (name, count) in running.into_iter().flat_map(|thread| thread.join().unwrap()) {
                *counts.entry(name).or_default() += count;
            }
        });
        hosts.iter().for_each(Host::check_that_nothing_is_left);
        sizes.push(hosts[1].size());
        println!("round {round}: the steady daemon has {:?} (KiB of its own, descriptors)", sizes[round as usize]);
    }
    counts.iter().for_each(|(name, count)| println!("{count:6} {name}"));
    println!(
        "{:6} faults in all",
        counts.iter().filter(|(name, _)| name.starts_with("fault")).map(|(_, count)| count).sum::<u64>()
    );
    for name in ["files checked", "tools run", "sessions of real omp that completed"] {
        assert!(counts.contains_key(name), "the soak proved nothing of {name}");
    }
    // The first rounds fill the caches.
    let ((memory, descriptors), last) = (sizes[2], sizes[sizes.len() - 1]);
    assert!(last.0 <= memory * 5 / 4 && last.1 <= descriptors + 3, "the daemon grew: {sizes:?}");
}
