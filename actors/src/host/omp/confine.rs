//! A worker's sandbox: what any program gets, and what omp needs beyond that.

use lemon_omp_protocol::sandbox::Access;

use super::{Launch, bridge, home};
use crate::api::Result;
use crate::host::Scratch;
use crate::host::keeper::Program;
use crate::host::sandbox::{Confined, Sandbox};

/// `setup` has the files that omp is started with. It blocks.
pub(super) fn confine(
    launch: &Launch,
    program: Program,
    setup: Option<&Scratch>,
) -> Result<(Program, Option<Confined>)> {
    let Launch { config, recipe, .. } = launch;
    let Some(mut sandbox) = Sandbox::new(config)? else {
        return Ok((program.arguments(recipe.storage.arguments()), None));
    };
    home::furnish(&mut sandbox, config, &recipe.omp, recipe.cwd.as_ref())?;
    let storage = recipe.storage.inside(&mut sandbox, config, &recipe.cwd, &launch.record)?;
    let program = program.arguments(storage.arguments());
    launch.pass.furnish(&mut sandbox, config, recipe)?;
    sandbox.grant(bridge::folder(&config.state_dir), Access::Read);
    if let Some(setup) = setup {
        sandbox.grant(setup.path(), Access::Write);
    }
    let held = recipe.workspace.give_to(&mut sandbox, config)?;
    let (program, confined) = sandbox.confine(program)?;
    Ok((program, Some(confined.holding(held))))
}
