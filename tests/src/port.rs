//! A running `lemon-omp port`.

use std::io::{BufRead, BufReader};
use std::process::Child;

use crate::{Ran, World};

impl World {
    /// With the `ADDRESS:PORT` that it has printed.
    #[track_caller]
    pub fn forward(&self, id: &str, port: u16) -> (Child, String) {
        let mut command = self.spawn(&["port", id, &port.to_string()]);
        let mut url = String::new();
        BufReader::new(command.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        match url.strip_prefix("http://").and_then(|rest| rest.strip_suffix("/\n")) {
            Some(address) => (command, address.to_owned()),
            None => panic!("no URL in {url:?}: {:#?}", Ran::from(command)),
        }
    }
}
