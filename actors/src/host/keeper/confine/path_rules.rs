//! The level `files`: the policy's paths as Landlock rules.

use std::error::Error;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use lemon_omp_protocol::sandbox::{Access, Mount};

use super::kernel_files::DEVICES;
use super::mounting::Place;
use crate::host::folders::readable_entries;

/// Of Linux 5.19. Before it, no file could be moved to another folder.
const NEEDED: ABI = ABI::V2;
const WANTED: ABI = ABI::V9;

type Rights = BitFlags<AccessFs>;

pub fn of(mounts: &[Mount]) -> Result<RulesetCreated, Box<dyn Error>> {
    let read = AccessFs::from_read(WANTED) & !AccessFs::ResolveUnix;
    let write = AccessFs::from_all(WANTED);
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(write)?
        .scope(Scope::from_all(WANTED))?
        .create()?;

    // Landlock keeps a program from the private parts of other processes by itself.
    allow(&mut rules, Path::new("/proc"), read, &[])?;
    for device in DEVICES.into_iter().chain(["/dev/ptmx", "/dev/pts", "/dev/shm"]) {
        allow(&mut rules, Path::new(device), write, &[])?;
    }
    let hidden: Vec<_> =
        mounts.iter().filter(|mount| mount.access == Access::Hidden).map(|mount| &*mount.path).collect();
    for Mount { path, access } in mounts {
        match access {
            Access::Read | Access::Cache => allow(&mut rules, path, read, &hidden)?,
            Access::List => allow(&mut rules, path, AccessFs::ReadDir.into(), &[])?,
            Access::Write => allow(&mut rules, path, write, &hidden)?,
            Access::Hidden | Access::Link(_) | Access::ReadFrom(_) | Access::WriteFrom(_) => {}
        }
    }
    Ok(rules)
}

/// No rule can take back what another gives. So a folder with something hidden in it is allowed entry by entry.
fn allow(rules: &mut RulesetCreated, path: &Path, rights: Rights, hidden: &[&Path]) -> Result<(), Box<dyn Error>> {
    if hidden.contains(&path) {
        return Ok(());
    }
    // A link is judged by what it leads to.
    let Ok(place) = Place::open(path) else { return Ok(()) };
    let hidden_below: Vec<_> = hidden.iter().copied().filter(|hidden| hidden.starts_with(path)).collect();
    if hidden_below.is_empty() {
        let rights = if place.is_folder()? { rights } else { rights & AccessFs::from_file(WANTED) };
        rules.add_rule(PathBeneath::new(place.into_file(), rights))?;
        return Ok(());
    }
    for entry in readable_entries(path) {
        allow(rules, &entry.path(), rights, &hidden_below)?;
    }
    Ok(())
}
