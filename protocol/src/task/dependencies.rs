//! The order of tasks that come after one another.

use std::collections::VecDeque;

/// Each comes after the next, and the last after the first.
#[derive(Debug, PartialEq)]
pub struct Cycle(pub Vec<usize>);

/// `after[task]` lists the places of the tasks that it comes after. Gives an order in which each follows those.
pub fn order_of(after: &[Vec<usize>]) -> Result<Vec<usize>, Cycle> {
    let mut followers = vec![Vec::new(); after.len()];
    for (task, earlier) in after.iter().enumerate() {
        for before in earlier {
            followers[*before].push(task);
        }
    }
    let mut unmet: Vec<_> = after.iter().map(Vec::len).collect();
    let mut free: VecDeque<_> = (0..after.len()).filter(|task| unmet[*task] == 0).collect();
    let mut order = Vec::new();
    while let Some(task) = free.pop_front() {
        order.push(task);
        for follower in &followers[task] {
            unmet[*follower] -= 1;
            if unmet[*follower] == 0 {
                free.push_back(*follower);
            }
        }
    }
    match unmet.iter().position(|count| *count > 0) {
        Some(stuck) => Err(cycle_behind(stuck, after, &unmet)),
        None => Ok(order),
    }
}

/// Each task that is stuck comes after another that is, so the way back from one must meet itself.
fn cycle_behind(stuck: usize, after: &[Vec<usize>], unmet: &[usize]) -> Cycle {
    let mut way = vec![stuck];
    let mut last = stuck;
    while let Some(&before) = after[last].iter().find(|before| unmet[**before] > 0) {
        if let Some(first) = way.iter().position(|task| *task == before) {
            return Cycle(way.split_off(first));
        }
        way.push(before);
        last = before;
    }
    Cycle(way)
}
