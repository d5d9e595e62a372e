//! What a confined program gives up before it begins.

use std::collections::BTreeMap;
use std::io;

use landlock::RulesetCreated;
use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The keyrings hold the user's tickets and keys, and no namespace covers them. io_uring would get round this filter.
const REFUSED_CALLS: [libc::c_long; 6] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
];

pub struct Restraints {
    path_rules: Option<RulesetCreated>,
    max_processes: Option<u64>,
    filter: BpfProgram,
}

impl Restraints {
    pub(super) fn new(path_rules: Option<RulesetCreated>, max_processes: Option<u64>) -> io::Result<Self> {
        Ok(Self { path_rules, max_processes, filter: filter().map_err(io::Error::other)? })
    }

    /// For a child of the keeper, before exec.
    pub fn apply(&mut self) -> io::Result<()> {
        if let Some(wanted) = self.max_processes {
            let (_, present) = getrlimit(Resource::RLIMIT_NPROC)?;
            let most = wanted.min(present);
            setrlimit(Resource::RLIMIT_NPROC, most, most)?;
        }
        // With this, not even root gets its capabilities back from exec.
        prctl::set_no_new_privs()?;
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        if let Some(rules) = self.path_rules.take() {
            rules.restrict_self().map_err(io::Error::other)?;
        }
        seccompiler::apply_filter(&self.filter).map_err(io::Error::other)
    }
}

fn filter() -> Result<BpfProgram, BackendError> {
    let argument_is = |index, value| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)?])
    };
    let mut rules: BTreeMap<_, _> = REFUSED_CALLS.into_iter().map(|call| (call, Vec::new())).collect();
    // A virtual machine's socket to its host passes by the network namespace.
    rules.insert(libc::SYS_socket, vec![argument_is(0, libc::AF_VSOCK as u64)?]);
    // It types into a terminal.
    rules.insert(libc::SYS_ioctl, vec![argument_is(1, libc::TIOCSTI)?]);
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
