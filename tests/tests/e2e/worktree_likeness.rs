//! A worktree behaves like the user's checkout: its place, its folder, its submodules, its filters and its named files.

use std::path::Path;

use crate::prelude::*;

/// One transparent pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

/// A session that ran `line` in a worktree. The line must succeed.
fn worked(world: &World, options: &[&str], line: &str) -> Snapshot {
    let session = world.run(&[&["--isolate"], options].concat(), [Step::bash(line), Step::say("Done.")]);
    assert!(!session.recent_tools[0].is_error, "{}", world.cli(&["log", &session.id]).stdout);
    session
}

fn diff_paths(world: &World, id: &str) -> Vec<String> {
    let files = world.json(&["diff", "--stat", id]).ok().json()["files"].take();
    files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_place_for_worktrees_is_private_can_be_set_and_is_never_inside_the_repository() {
    let world = World::default();
    let session = worked(&world, &[], "touch a");
    assert_eq!(Path::new(&session.cwd), world.home.join("lemon-omp-worktrees").join(&*session.id));
    assert_eq!(world.sh("stat -c %a ~/lemon-omp-worktrees"), "700");
    world.cli(&["stop"]).ok();

    let world = world.with("LEMON_OMP_WORKTREE_DIR", "../else where");
    assert!(Path::new(&worked(&world, &[], "touch b").cwd).starts_with(world.root().join("else where")));
    world.cli(&["merge", &session.id]).ok();
    world.cli(&["stop"]).ok();

    let world = world.with("LEMON_OMP_WORKTREE_DIR", "inside");
    world.cli(&["start", "--isolate", "Hello"]).exits(1).says("inside the repository").says("LEMON_OMP_WORKTREE_DIR");
}

#[test]
fn a_start_in_a_subfolder_works_there_with_its_instructions_and_resumes_there() {
    let world = World::default();
    world.write("pkg/api/AGENTS.md", "API-RULES\n");
    world.sh("git add .; git commit -qm Api; mkdir -p pkg/new");
    let session = worked(&world, &["--cwd", "pkg/api"], "touch made");
    assert!(world.model.last_call().mentions("API-RULES"));
    assert_eq!(diff_paths(&world, &session.id), ["pkg/api/made"]);
    let resumed = world.json(&["resume", &session.id]).ok().session();
    assert_eq!((&resumed.cwd, &resumed.omp_session_id), (&session.cwd, &session.omp_session_id));

    let in_untracked = worked(&world, &["--cwd", "pkg/new"], "true");
    assert!(in_untracked.cwd.ends_with("/pkg/new"));
    assert_eq!(in_untracked.worktree.unwrap().kept, Some(false));
}

/// `lib` has `deep` inside it, and `unused` is not filled. Their remotes are gone, as on a host with no network.
fn add_submodules(world: &World) {
    world.sh("for name in lib deep unused; do git init -q ../$name; echo $name > ../$name/file; git -C ../$name add .; git -C ../$name commit -qm $name; done
        add='git -c protocol.file.allow=always submodule -q'
        (cd ../lib; $add add ../deep deep; git commit -qm Deep)
        $add add ../lib lib; $add add ../unused unused; $add update --init --recursive; git commit -qm Submodules
        git submodule -q deinit unused; rm -rf ../lib ../deep ../unused");
}

#[test]
fn filled_submodules_are_filled_with_no_remote_and_removed_if_untouched() {
    let world = World::default();
    add_submodules(&world);
    let settings = || world.sh("cat .git/modules/lib/config; git -C lib status --short");
    let before = settings();
    let line = "grep lib lib/file && grep deep lib/deep/file && test ! -e unused/file && git submodule update lib && \
                test -z \"$(git status --short)\" && git -C lib remote get-url origin | grep -v repo/";
    assert_eq!(worked(&world, &[], line).worktree.unwrap().kept, Some(false));
    assert_eq!(settings(), before);

    let hidden = [
        "git -C lib/deep commit -q --allow-empty -m Work && git -C lib/deep reset -q --hard HEAD~",
        "echo work >> lib/file && git -C lib stash -q",
        "echo work >> lib/file && git -C lib add file && echo lib > lib/file",
    ];
    for line in hidden {
        assert_eq!(worked(&world, &[], line).worktree.unwrap().kept, Some(true), "{line}");
    }
}

#[test]
fn a_commit_in_a_submodule_comes_with_the_merge_and_survives_a_prune() {
    let world = World::default();
    add_submodules(&world);
    let id = worked(&world, &[], "echo work > lib/file && git -C lib commit -qam Inner").id;
    world.cli(&["discard", &id]).exits(1).says("lib: ").says("Inner");
    world.cli(&["merge", &id]).ok().says("which you must push");
    world.cli(&["prune", "--yes"]).ok().says("removed 1 worktree");
    world.sh("git -C lib gc -q --prune=now; git submodule -q update --no-fetch lib");
    assert_eq!(world.read("lib/file"), "work\n");

    let id = worked(&world, &[], "echo uncommitted > lib/file; touch outer").id;
    world.cli(&["merge", &id]).ok().says("left out: the files in lib");
    world.cli(&["prune", "--yes"]).ok().says("no merged worktree");
    world.cli(&["discard", &id]).exits(1).says("lib/file");
}

#[test]
fn submodules_follow_a_renamed_repository() {
    let world = World::default();
    add_submodules(&world);
    world.sh("mkdir ../far; cp -r . ../far/app");
    let id = worked(&world, &["--cwd", "../far/app"], "echo work > lib/file && git -C lib commit -qam Inner").id;
    world.sh("mkdir ../far/deeper; mv ../far/app ../far/deeper");
    world.cli(&["merge", &id]).ok();
    assert_eq!(world.sh("cd ../far/deeper/app; git submodule -q update --no-fetch lib; cat lib/file"), "work");
}

#[test]
fn a_filter_finds_its_key_in_the_git_folder() {
    let world = World::default();
    let filter = r#"tr a-z "$(cat "$(git rev-parse --git-dir)/cipher/key")""#;
    world.write(".git/cipher/key", "n-za-m");
    world.sh(&format!(
        "for way in clean smudge; do git config filter.cipher.$way '{filter}'; done; git config filter.cipher.required true
        echo 'secret filter=cipher' > .gitattributes; echo plain > secret; git add .; git commit -qm Secret"
    ));
    assert_eq!(worked(&world, &[], "grep plain secret").worktree.unwrap().kept, Some(false));
    let changed_key = worked(&world, &[], "echo more > $(git rev-parse --git-dir)/cipher/second");
    assert!(changed_key.worktree.unwrap().reason.unwrap().contains("cipher"));
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt_works_from_start_to_merge() {
    let world = World::default();
    world.write_script(".git/hooks/pre-merge-commit", "grep -q more secret");
    world.sh("git-crypt init; echo 'secret filter=git-crypt' > .gitattributes; echo plain > secret; git add .; git commit -qm Secret");
    let id = worked(&world, &[], "grep plain secret && echo more >> secret").id;
    world.cli(&["merge", &id]).ok();
    assert_eq!(world.sh("cat secret; git cat-file blob HEAD:secret | grep -ac GITCRYPT"), "plain\nmore\n1");
    world.cli(&["prune", "--yes"]).ok().says("loses nothing");
    world.sh("test -s .git/git-crypt/keys/default");
}

#[test]
fn named_files_reach_the_model_and_stay_out_of_the_diff_and_the_history() {
    let world = World::default();
    let outside = world.root().join("up.txt");
    let world = world.with_readable(outside);
    for (path, text) in
        [("crash.log", "UNTRACKED"), (".env", "IGNORED"), ("my notes/é.md", "QUOTED"), ("../up.txt", "OUTSIDE")]
    {
        world.write(path, text);
    }
    world.sh(&format!("echo {PNG} | base64 -d > shot.png"));
    let prompt =
        "See (@crash.log), @.env, @\"my notes/é.md\", @../up.txt and @shot.png. Ask me@example.com about @nothing.";
    let id = world.cli(&["start", "--isolate", prompt]).ok().stdout.trim().to_owned();
    world.wait(&id);
    let call = world.model.last_call();
    assert!(
        ["UNTRACKED", "IGNORED", "QUOTED", "OUTSIDE"].iter().all(|text| call.mentions(text)),
        "{:#?}",
        call.messages
    );
    assert!(call.body.to_string().contains("data:image/"));

    world.write("later.txt", "SENT-LATER");
    world.tell(&id, &format!("And @later.txt {}", script([Step::bash("touch work; git add -A; git commit -qm All")])));
    assert!(world.model.last_call().mentions("SENT-LATER"));
    assert_eq!(diff_paths(&world, &id), ["work"]);
    world.cli(&["merge", &id]).ok();
    assert_eq!(world.sh("git log --format= --name-only main | sort -u"), ".gitignore\nREADME.md\nwork");
}

#[test]
fn a_queued_task_gets_its_named_file_as_it_was_when_it_was_queued() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "1");
    let blocker = world.start(&[], [Step::say("Holding the slot.")]);
    world.write("crash.log", "AS-QUEUED");
    let [queued, dropped] = ["Fix @crash.log", "Drop @crash.log"]
        .map(|prompt| world.cli(&["start", "--queue", "--isolate", prompt]).ok().stdout.trim().to_owned());
    world.cli(&["close", &dropped]).ok();
    world.wait(&blocker);
    world.sh("rm crash.log");
    world.cli(&["stop"]).ok();
    let ended = world.until(&queued, |session| session.status.has_ended());
    assert!(world.model.last_call().mentions("AS-QUEUED"));
    assert_eq!(ended.worktree.unwrap().kept, Some(false));
    assert_eq!(world.sh("ls $LEMON_OMP_STATE_DIR/attachments"), "");
}

#[test]
fn a_base_that_is_a_branch_is_also_the_target_and_any_other_is_only_the_start() {
    let world = World::default();
    world
        .sh("git tag v1; git switch -qc release; touch released; git add .; git commit -qm Release; git switch -q main
        touch newer; git add .; git commit -qm Newer");
    let on_branch = worked(&world, &["--base", "release"], "test -e released -a ! -e newer && touch fix");
    world.cli(&["merge", &on_branch.id]).ok().says("into release");
    assert_eq!(world.sh("git ls-tree --name-only release fix; git status --short; ls"), "fix\nREADME.md\nnewer");

    let on_tag = world.run(&["--base", "v1"], [Step::say("Nothing yet.")]);
    let retry =
        world.json(&["resume", &on_tag.id, &script([Step::bash("test ! -e newer && touch old")])]).ok().session();
    world.wait(&retry.id);
    world.cli(&["merge", &retry.id]).ok().says("into main");
    world.sh("test -e old");
    assert_eq!(
        code(world.json(&["start", "--base", "nope", "Hello"]).says("no commit or branch nope"), 1),
        "OMP_INVALID_PARAMS"
    );
    world.cli(&["start", "--base=--all", "Hello"]).exits(2);
}

#[test]
fn one_line_says_what_is_left_behind() {
    let world = World::default();
    assert_eq!(worked(&world, &[], "true").notices, []);
    world.sh("git clone -q . ../upstream; git -C ../upstream commit -q --allow-empty -m Ahead; git remote add origin ../upstream
        git fetch -q; git branch -q -u origin/main; echo more >> README.md; touch new named");
    let ran = world.cli(&["run", "--isolate", "Read @named"]).ok();
    let line = "2 uncommitted changes in the checkout left behind; main is 1 commit behind origin/main";
    assert_eq!(ran.stderr.lines().filter(|shown| *shown == line).count(), 1, "{}", ran.stderr);
    world.cli(&["start-many", "--queue", "--isolate", "--task", "Read @named"]).ok().says(line);
}

#[test]
fn naming_a_tracked_file_changes_nothing_in_the_worktree_and_hides_no_warning() {
    let world = World::default();
    world.sh("echo edit >> README.md");
    let prompt = format!("Move @README.md {}", script([Step::bash("git mv README.md NEW.md; git commit -qm Move")]));
    let id = world.cli(&["start", "--isolate", &prompt]).ok().says("1 uncommitted change").stdout.trim().to_owned();
    world.wait(&id);
    world.sh("git checkout -q .; touch later; git add .; git commit -qm Later");
    let merged = world
        .tell(&id, &format!("Why @README.md ? See @later {}", script([Step::bash("git merge -q --no-edit main")])));
    assert!(!merged.recent_tools[0].is_error);
    assert_eq!(diff_paths(&world, &id), ["NEW.md", "README.md"]);
}

#[test]
fn a_base_that_is_ahead_of_the_target_lands_whole_though_the_setup_touches_its_files() {
    let world = World::default().with("LEMON_OMP_WORKTREE_SETUP", "echo local >> lock.json");
    world
        .sh("echo old > lock.json; git add .; git commit -qm Lock; echo upstream > lock.json; git commit -qam Upstream
        git tag ahead; git reset -q --hard HEAD~");
    let id = worked(&world, &["--base", "ahead"], "touch work; git add -A; git commit -qm Everything").id;
    world.cli(&["merge", &id]).ok();
    assert_eq!(
        world.sh("git merge-base --is-ancestor ahead main; git log --oneline -Slocal; cat lock.json"),
        "upstream"
    );
}

#[test]
fn a_submodules_commits_are_shown_and_refused_if_they_hold_a_secret_of_the_setup() {
    let world = World::default().with("LEMON_OMP_WORKTREE_SETUP", "echo KEY=SECRET > lib/local.conf");
    add_submodules(&world);
    let id = worked(&world, &[], "cd lib; echo work > file; git add -A; git commit -qm Everything").id;
    world.cli(&["diff", &id]).ok().says("+work");
    world.cli(&["merge", &id]).exits(1).says("submodule lib hold files of the set-up");
    world.cli(&["fetch", &id, "--branch", "fetched"]).ok().says("left out: the files in lib");
    assert_eq!(world.sh("git -C lib log --all --oneline -SSECRET"), "");
}

#[test]
fn a_retry_in_a_new_worktree_gets_the_files_that_the_first_prompt_named() {
    let world = World::default();
    world.write("spec.txt", "The plan.");
    let failed =
        world.json(&["run", "--isolate", &format!("Do @spec.txt {}", script([Step::fail(404)]))]).exits(1).session();
    assert_eq!(failed.worktree.unwrap().kept, Some(false));
    let retry = world.json(&["resume", &failed.id, "--continue"]).ok().session();
    assert_eq!(world.read(format!("{}/spec.txt", retry.cwd)), "The plan.");
}
