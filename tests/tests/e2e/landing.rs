//! A merge is one atomic step, of exactly what was shown.

use super::merging::worked;
use crate::prelude::*;

fn state_of(world: &World, id: &str) -> String {
    world.json(&["diff", id]).ok().json()["state"].as_str().unwrap().to_owned()
}

#[test]
fn merge_takes_the_state_that_diff_named_and_no_other() {
    let world = World::default();
    let (id, path) = worked(&world, "echo a > a");
    for change in ["echo b > a", "touch b; git add b; git commit -qm Add; git rm -q b; git commit -qm Remove"] {
        let shown = state_of(&world, &id);
        world.sh(&format!("cd {path}; {change}"));
        assert_eq!(code(world.json(&["merge", &id, "--state", &shown]), 1), "OMP_WORKTREE_CHANGED", "{change}");
    }
    let shown = state_of(&world, &id);
    world.cli(&["diff", &id]).says(&format!("merge {id} --state {shown}"));
    world.sh("touch other; git add .; git commit -qm 'The target may move'");
    world.cli(&["merge", &id, "--state", &shown]).ok().says("into main");
}

#[test]
fn diff_shows_what_the_merge_would_bring_and_names_conflicts() {
    let world = World::default();
    let (id, path) = worked(&world, "sed -i s/one/worker/ README.md; git commit -qam Work");
    world.sh(&format!("touch other; git add .; git commit -qm Other; git -C {path} merge -q --no-edit main; touch later; git add .; git commit -qm Later"));
    assert_eq!(world.cli(&["diff", "--stat", &id]).ok().stdout, "+1  -1  README.md\n1 file, +1 -1\n");
    world.sh("sed -i s/one/user/ README.md; git commit -qam User");
    world.cli(&["diff", &id]).ok().says("+worker").says("would conflict in README.md");
}

#[test]
fn what_a_hook_changes_is_shown_before_it_lands_under_a_state() {
    let world = World::default();
    let (id, _) = worked(&world, "echo loose > a");
    world.write_script(".git/hooks/pre-commit", "sed -i s/loose/formatted/ a; git add a");
    world.write_script(".git/hooks/commit-msg", "printf '\\nTrailer: yes\\n' >> \"$1\"");
    let refused = world.json(&["merge", &id, "--state", &state_of(&world, &id)]).says("hooks changed");
    assert_eq!(code(refused, 1), "OMP_WORKTREE_CHANGED");
    world.cli(&["diff", &id]).ok().says("+formatted");
    world.cli(&["merge", &id, "--state", &state_of(&world, &id)]).ok();
    assert_eq!(world.sh("cat a; git log --format=%b | grep -c Trailer; git worktree list | wc -l"), "formatted\n2\n2");
}

#[test]
fn a_formatter_that_mends_and_fails_lets_the_next_try_pass() {
    let world = World::default();
    let (id, _) = worked(&world, "echo loose > a");
    world.write_script(".git/hooks/pre-commit", "! grep loose a || { sed -i s/loose/formatted/ a; exit 1; }");
    world.cli(&["merge", &id]).exits(1).says("what it changed is now in");
    world.cli(&["merge", &id]).ok();
    assert_eq!(world.read("a"), "formatted\n");
}

#[test]
fn commits_that_the_user_took_out_of_the_target_do_not_come_back() {
    for rewrite in ["git reset -q --hard HEAD~", "echo fine > mistake; git commit -qa --amend -m Amended"] {
        let world = World::default();
        world.sh("echo WRONG > mistake; git add .; git commit -qm Mistake");
        let (id, _) = worked(&world, "touch committed; git add .; git commit -qm Work; touch uncommitted");
        world.sh(rewrite);
        world.cli(&["diff", "--stat", &id]).ok().says("2 files");
        world.cli(&["merge", &id]).ok();
        assert_eq!(world.sh("test -e committed -a -e uncommitted; git log --oneline -m -SWRONG main"), "", "{rewrite}");
        world.cli(&["worktrees"]).says("yes");
    }
}

#[test]
fn hooks_in_an_ignored_folder_bind_the_worker_and_the_merge() {
    let world = World::default();
    world.write(".husky/_/.gitignore", "*");
    world.write_script(".husky/_/pre-commit", "! git diff --cached | grep FORBIDDEN");
    world.sh("git config core.hooksPath .husky/_");
    let (id, path) = worked(&world, "echo FORBIDDEN > a; git add a; git commit -qm Sneaked");
    assert_eq!(world.sh(&format!("git -C {path} log --format=%s")), "Start");
    world.cli(&["merge", &id]).exits(1).says("pre-commit hook failed: +FORBIDDEN");
    let untouched = world.run(&["--isolate"], [Step::say("Nothing.")]);
    assert_eq!(untouched.worktree.unwrap().kept, Some(false));
}

#[test]
fn post_merge_runs_in_the_checkout_and_its_failure_leaves_the_merge_standing() {
    let world = World::default();
    let (id, _) = worked(&world, "touch a");
    world.write_script(".git/hooks/post-merge", "git diff --name-only ORIG_HEAD HEAD > seen; echo no network; exit 1");
    world.cli(&["merge", &id]).ok().says("into main").says("post-merge hook failed: no network");
    assert_eq!(world.read("seen"), "a\n");
    let log = world.read(world.state.join("daemon.log"));
    assert!(log.contains("merged") && log.contains("a hook failed") && !log.contains("no network"), "{log}");
}

#[test]
fn a_stop_or_a_timeout_ends_a_hook_and_nothing_is_merged() {
    let world = World::default();
    let (id, _) = worked(&world, "touch a");
    world.write_script(".git/hooks/pre-merge-commit", &format!("exec /bin/sleep {}", world.nap()));
    let merge = world.spawn(&["merge", &id]);
    world.await_sleepers(1);
    // A diff does not wait for the hook.
    assert_eq!(world.json(&["diff", &id]).ok().json()["files"][0]["path"], "a");
    world.cli(&["stop"]).ok().says("ending 1 merge");
    Ran::from(merge).exits(1).says("nothing was merged, because the supervisor was stopped");

    let world = world.with("LEMON_OMP_GIT_TIMEOUT_MS", "4000");
    world.cli(&["merge", &id]).exits(1).says("nothing was merged").says("LEMON_OMP_GIT_TIMEOUT_MS");
    assert_eq!(world.sleepers(), []);
    assert_eq!(world.sh("git status --short; git log --format=%s; git worktree list | wc -l"), "Start\n2");
}

#[test]
fn a_filter_that_fails_halfway_leaves_the_checkout_as_it_was() {
    let world = World::default();
    world.sh(
        "echo 'z filter=picky' > .gitattributes; touch doomed; git add .; git commit -qm Filter
        git config filter.picky.clean cat; git config filter.picky.smudge false; git config filter.picky.required true",
    );
    let (id, _) = worked(&world, "echo more >> README.md; rm doomed; mkdir new; echo a > new/a; echo z > z");
    world.cli(&["merge", &id]).exits(1).says("nothing was merged").says("picky");
    assert_eq!(world.sh("git status --short; ls; ls .git | grep -c lock || true"), "README.md\ndoomed\n0");
    assert!(world.read(world.state.join("daemon.log")).contains("git failed"));
    world.sh("git config filter.picky.smudge cat");
    world.cli(&["merge", &id]).ok();
}

#[test]
fn a_file_that_is_half_written_is_taken_back_and_an_old_steps_leftover_deletes_nothing() {
    let mut world = World::default();
    // As a full disk would, this cuts the writing of a large file short.
    world.write_script("../bin/git", "PATH=${PATH#*:}; case $* in *read-tree*) ulimit -f 100;; esac; exec git \"$@\"");
    let path = format!("{}/bin:{}", world.root().display(), world.environment["PATH"]);
    world.environment.insert("PATH".to_owned(), path);
    let (id, _) = worked(&world, "seq 99999 > README.md; touch empty");
    world.cli(&["merge", &id]).exits(1).says("nothing was merged");
    assert_eq!(world.sh("git status --short"), "");

    world.sh("touch empty; cp .git/index .git/lemon-omp-next-index");
    world.cli(&["merge", &id]).exits(1).says("uncommitted work");
    assert_eq!(world.sh("git status --short"), "?? empty");
}

#[test]
fn the_target_moves_wherever_it_is_checked_out_but_not_under_a_rebase() {
    let world = World::default();
    let [(first, _), (second, _)] = ["a", "b"].map(|name| worked(&world, &format!("touch {name}")));
    world.sh("git switch -qc other; echo mine >> README.md");
    world.cli(&["merge", &first]).ok().says("into main");
    assert_eq!(
        world.sh("git status --short; git log --format=%s other; git ls-tree --name-only main a"),
        " M README.md\nStart\na"
    );

    world.sh("git worktree add -q ../linked main; cd ../linked; git rebase -q --root --exec false || true");
    world.cli(&["merge", &second]).exits(1).says("in the middle");
    world.sh("git -C ../linked rebase --abort");
    world.cli(&["merge", &second]).ok();
    assert_eq!(world.sh("cd ../linked; git status --short; ls"), "README.md\na\nb");
}

#[test]
fn a_secret_of_the_setup_reaches_no_history_whatever_became_of_it() {
    let world = World::default().with("LEMON_OMP_WORKTREE_SETUP", "echo KEY=SECRET > local.conf");
    let ways = [
        "git add -A; git commit -qm Work; git rm -q local.conf; git commit -qm Oops",
        "git add -A; git commit -qm Work; git rm -q --cached local.conf; git commit -qm Oops",
        "mv local.conf old.conf; git add -A; git commit -qm Work; git rm -q old.conf; git commit -qm Oops",
    ];
    for (number, way) in ways.iter().enumerate() {
        let (id, _) = worked(&world, &format!("touch work-{number}; {way}"));
        world.cli(&["fetch", &id, "--branch", &format!("fetched-{number}")]).ok();
        world.cli(&["merge", &id]).ok();
        assert_eq!(
            world.sh(&format!("test -e work-{number}; git log --oneline -m -SSECRET main fetched-{number}")),
            "",
            "{way}"
        );
    }
}

#[test]
fn two_daemons_that_merge_at_once_both_land() {
    let world = World::default();
    let other = World::default();
    let repo = world.repo.to_str().unwrap();
    let workers = [&world, &other].map(|daemon| daemon.run(&["--isolate", "--cwd", repo], [Step::bash("touch $$")]));
    for round in 0..15 {
        for worker in &workers {
            world.write(format!("{}/{}-{round}", worker.cwd, worker.id), "work");
        }
        let merges = [world.spawn(&["merge", &workers[0].id]), other.spawn(&["merge", &workers[1].id])];
        for merge in merges {
            Ran::from(merge).ok().says("into main");
        }
        assert_eq!(world.sh(&format!("git status --short; ls omp_*-{round} | wc -l")), "2");
    }
}

/// Stands in for git. Before the command that `~/armed` counts down to, it runs `~/disturbance` once.
const TRIPWIRE: &str = r#"PATH=${PATH#*:}
if [ -e ~/armed ]; then
  echo "$*" >> ~/commands
  if [ "$(wc -l < ~/commands)" -ge "$(cat ~/armed 2>/dev/null || echo 0)" ] && mv ~/armed ~/fired 2>/dev/null; then
    CALLER=$PPID env -u GIT_DIR -u GIT_WORK_TREE -u GIT_INDEX_FILE -u GIT_EDITOR sh ~/disturbance >/dev/null 2>&1 </dev/null
  fi
fi
exec git "$@""#;

/// What happens during a merge, and a line that holds if the user's own doing is whole.
struct Disturbance {
    line: &'static str,
    survives: &'static str,
}

const KILLS: [Disturbance; 2] = [
    Disturbance { line: "kill -9 $(cat ~/daemon)", survives: "true" },
    // As systemd does, this also kills the process that writes the checkout, if that is the one that runs git.
    // The mark comes first, because that process's keeper ends this shell as soon as the process is dead.
    Disturbance {
        line: "kill -9 $(cat ~/daemon); if grep -qz CHECKOUT_STEP /proc/$CALLER/environ; then touch ~/all-killed; kill -9 $CALLER; fi",
        survives: "true",
    },
];

const USERS: [Disturbance; 4] = [
    Disturbance { line: "git commit -q -m Mine mine", survives: "git log --format=%s | grep -qx Mine" },
    Disturbance { line: "git switch -q side", survives: "test $(git branch --show-current) = side -a ! -e added" },
    Disturbance { line: "git switch -qc fresh", survives: "test $(git branch --show-current) = fresh" },
    Disturbance {
        line: "git merge -q side; test -e .git/MERGE_HEAD && echo resolved > shared && git add shared",
        survives: "test -e .git/MERGE_HEAD && git show :shared | grep -qx resolved",
    },
];

struct Rig {
    world: World,
    id: String,
    reset: String,
}

impl Rig {
    fn new() -> Self {
        let mut world = World::default();
        world.write_script("../bin/git", TRIPWIRE);
        let path = format!("{}/bin:{}", world.root().display(), world.environment["PATH"]);
        world.environment.insert("PATH".to_owned(), path);
        world.sh("touch mine removed shared; git add .; git commit -qm Files; git switch -qc side; echo side > shared; git commit -qam Side
            git switch -q main; echo main > shared; git commit -qam Main; git tag start");
        let (id, path) = worked(&world, "touch added; rm removed; echo worker >> README.md");
        world.write_script(".git/hooks/pre-merge-commit", "true");
        let reset = format!(
            "rm -f ~/commands ~/fired ~/done ~/all-killed; git checkout -qfB main start; git branch -qD fresh 2>/dev/null || true
            git -C {path} reset -q start; echo edit > mine"
        );
        Self { world, id, reset }
    }

    /// Returns whether the merge had that many steps.
    fn disturb(&self, step: usize, disturbance: &Disturbance) -> bool {
        let world = &self.world;
        world.sh(&self.reset);
        world.write(world.home.join("daemon"), world.daemon().pid.to_string());
        let script = format!("cd '{}' && {{ {}; }} && touch ~/done", world.repo.display(), disturbance.line);
        world.write(world.home.join("disturbance"), script);
        world.write(world.home.join("armed"), step.to_string());
        let merge = world.cli(&["merge", &self.id]);
        if std::fs::remove_file(world.home.join("armed")).is_ok() {
            merge.ok();
            return false;
        }
        if merge.code == 3 {
            eventually("the dead daemon's processes have finished", || world.inhabitants().is_empty().then_some(()));
        }
        if world.home.join("all-killed").exists() {
            world.cli(&["list"]).ok();
            eventually("the next daemon has settled the step", || {
                (!world.repo.join(".git/index.lock").exists()).then_some(())
            });
        }
        let story = format!(
            "`{}` before step {step} of:\n{}{merge:#?}",
            disturbance.line,
            world.read(world.home.join("commands"))
        );
        self.check(&merge, disturbance, &story);
        true
    }

    fn check(&self, merge: &Ran, disturbance: &Disturbance, story: &str) {
        let holds = |line: &str| self.world.sh(&format!("if {line}; then echo yes; fi")) == "yes";
        let has_landed = holds("git cat-file -e main:added 2>/dev/null");
        match merge.code {
            0 => assert!(has_landed && merge.stdout.contains("into main"), "{story}"),
            1 => assert!(!has_landed && merge.stderr.contains("nothing was merged"), "{story}"),
            _ => assert!(merge.stderr.contains("outcome unknown"), "{story}"),
        }
        let status = self.world.sh("git status --short; ls .git | grep -e lock -e lemon || true");
        assert!(status.lines().all(|line| [" M mine", "M  shared"].contains(&line)), "{status}\n{story}");
        assert!(holds("grep -qx edit mine") && holds("! git cat-file -e side:added 2>/dev/null"), "{story}");
        assert!(!self.world.home.join("done").exists() || holds(disturbance.survives), "{story}");
        if merge.code == 3 {
            self.world.cli(&["merge", &self.id]).ok();
            assert!(holds("test -e added -a $(git worktree list | wc -l) = 2"), "{story}");
        }
    }
}

/// Each step meets one of the disturbances, chosen by the seed; with `EVERY_DISTURBANCE` set, it meets them all.
fn at_every_step(disturbances: &[Disturbance]) {
    let rig = Rig::new();
    let mut random = fastrand::Rng::with_seed(std::env::var("SEED").map_or(13, |seed| seed.parse().unwrap()));
    let count = if std::env::var_os("EVERY_DISTURBANCE").is_some() { disturbances.len() } else { 1 };
    let mut has_step = |step: &usize| {
        let chosen = disturbances.iter().cycle().skip(random.usize(..disturbances.len()));
        chosen.take(count).all(|disturbance| rig.disturb(*step, disturbance))
    };
    let steps = (1..).take_while(&mut has_step).count();
    assert!(steps > 30, "only {steps} steps were seen");
}

#[test]
fn a_kill_at_any_step_leaves_the_checkout_as_it_was_or_wholly_merged() {
    at_every_step(&KILLS);
}

#[test]
fn a_user_who_commits_switches_or_merges_at_any_step_loses_nothing_and_is_told_the_truth() {
    at_every_step(&USERS);
}
