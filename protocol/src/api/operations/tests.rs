use super::*;

#[test]
fn an_operation_needs_its_own_scope_and_no_other_will_do() {
    for spec in OPERATIONS {
        for granted in Scope::ALL {
            let is_allowed = spec.scope.is_none_or(|needed| needed == granted);
            assert_eq!(authorize(spec, &[granted]).is_ok(), is_allowed, "{} with {granted}", spec.method);
        }
    }
}

#[test]
fn a_lost_reply_is_in_doubt_unless_the_operation_only_reads() {
    let methods = ["omp.sessions.send", "omp.shutdown", "omp.sessions.get", "health", "no.such.method"];
    assert_eq!(methods.map(mutates), [true, true, false, false, false]);
}
