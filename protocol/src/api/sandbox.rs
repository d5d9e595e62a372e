//! How much a worker is confined.

use super::words::words;

words! {
    /// `full` confines files, processes and the network. `files` confines files alone, where the host bars namespaces.
    #[derive(Default, PartialOrd, Ord)]
    SandboxLevel {
        #[default]
        Off = "off",
        Files = "files",
        Full = "full",
    }

    /// What becomes of a public host that is not listed: it is allowed, a person is asked, or it is refused.
    #[derive(Default, PartialOrd, Ord)]
    Network {
        #[default]
        Public = "public",
        Ask = "ask",
        None = "none",
    }
}
