use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;
use crate::host::{folders, ids};

const OWN: &str = "00000000-0000-7000-8000-00000000000a";
const OTHER: &str = "00000000-0000-7000-8000-00000000000b";

struct Host {
    folder: tempfile::TempDir,
    config: Config,
}

fn name(id: &str) -> String {
    format!("2026-01-01T00-00-00-000Z_{id}.jsonl")
}

fn header(id: &str, cwd: &str, parent: Option<&str>) -> String {
    format!("{}\n", json!({"type": "session", "id": id, "cwd": cwd, "parentSession": parent}))
}

/// Each write gets a later time, however coarse the file system's clock is.
fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    File::open(path).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

impl Host {
    /// With the conversation `OTHER` in its history.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::new(folder.path().join("state"));
        config.environment = [("HOME".into(), folder.path().into())].into();
        fs::create_dir_all(folders::scratch_dir(&config.state_dir)).unwrap();
        let host = Self { folder, config };
        write(&host.kept(OTHER), &header(OTHER, "/work", None));
        host
    }

    fn kept(&self, id: &str) -> PathBuf {
        our_folder(&self.config).join(name(id))
    }

    fn run(&self) -> Run {
        Run::create(&self.config, "session", "/work", &our_folder(&self.config)).unwrap()
    }

    fn claim(&self, id: &str) -> io::Result<()> {
        claim(&self.config, "session", id, false)
    }

    fn end(&self) {
        put_away(&self.config.state_dir, "session").unwrap();
    }

    fn listed(&self) -> Vec<String> {
        scan(&self.config, |_, _| true).files.iter().map(|file| file.header.id.to_string()).collect()
    }
}

#[test]
fn only_a_new_id_in_omps_form_can_be_claimed() {
    let host = Host::new();
    host.run();
    let renamed = OWN.replace('a', "c");
    write(&our_folder(&host.config).join("renamed.jsonl"), &header(&renamed, "/work", None));
    for id in [OTHER, &renamed, &OTHER.to_uppercase(), &OTHER[..8], "omp_3f9a1c2b7d4e", "../x"] {
        assert!(host.claim(id).is_err(), "{id}");
    }
    assert!(claim(&host.config, "session", OWN, true).is_err());
    host.claim(OWN).unwrap();
}

#[test]
fn a_forged_header_is_never_listed_and_replaces_nothing() {
    let forgeries = [header(OWN, "/work", None), header(OTHER, "/home", None), header(OTHER, "/work", Some(OWN))];
    for forged in forgeries {
        let host = Host::new();
        let original = read(host.kept(OTHER));
        let copy = host.run().resume(&host.kept(OTHER)).unwrap();
        write(&copy, &forged);
        assert_eq!(find(&host.config, OTHER).unwrap().open_in, None);
        host.end();
        assert_eq!((host.listed(), read(host.kept(OTHER))), (vec![OTHER.to_owned()], original));
        assert_eq!(read(host.kept(OTHER).with_extension("rejected")), forged);
    }
}

#[test]
fn only_its_own_regular_files_and_true_blobs_leave_a_run() {
    let host = Host::new();
    let secret = host.folder.path().join("secrets/Kid.jsonl");
    write(&secret, "secret");
    let run = host.run();
    host.claim(OWN).unwrap();
    let file = run.sessions_dir().join(name(OWN));
    let companions = file.with_extension("");
    write(&file, &header(OWN, "/work", None));
    write(&companions.join("Real.jsonl"), "real");
    symlink(&secret, companions.join("Kid.jsonl")).unwrap();
    symlink(secret.parent().unwrap(), companions.join("folder")).unwrap();
    nix::unistd::mkfifo(&companions.join("Pipe.jsonl"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    File::create(companions.join("sparse.log")).unwrap().set_len(1 << 40).unwrap();
    write(&run.sessions_dir().join(name(OTHER)), &header(OTHER, "/forged", None));
    write(&run.blobs_dir().join(ids::digest("image")), "image");
    write(&run.blobs_dir().join(ids::digest("another's image")), "forged");

    for is_open in [true, false] {
        let own = find(&host.config, OWN).unwrap();
        assert_eq!(own.open_in.is_some(), is_open);
        assert_eq!(["Real", "Kid", "Pipe"].map(|id| own.open_subagent(id).is_some()), [true, false, false]);
        assert_eq!(find(&host.config, OTHER).unwrap().header.cwd, "/work");
        put_away_abandoned(&host.config.state_dir);
    }
    let names = |folder: &Path| -> BTreeSet<_> { readable_entries(folder).map(|entry| entry.file_name()).collect() };
    assert_eq!(names(&host.kept(OWN).with_extension("")), ["Real.jsonl".into(), "unclaimed".into()].into());
    assert_eq!(names(&places::blobs_dir(&host.config).unwrap()), [ids::digest("image").into()].into());
    assert_eq!(names(&host.config.state_dir.join("open-sessions")), [].into());
}

#[test]
fn what_another_omp_wrote_meanwhile_is_kept_too() {
    let host = Host::new();
    let copy = host.run().resume(&host.kept(OTHER)).unwrap();
    let [ours, theirs] = ["ours", "theirs"].map(|line| header(OTHER, "/work", None) + line);
    write(&copy, &ours);
    write(&host.kept(OTHER), &theirs);
    host.end();
    let all: BTreeSet<_> = readable_entries(&our_folder(&host.config)).map(|entry| read(entry.path())).collect();
    assert_eq!((read(host.kept(OTHER)), all), (ours.clone(), [ours, theirs].into()));
}

#[test]
fn a_history_that_cannot_be_put_away_stays_listed_and_is_tried_again() {
    let host = Host::new();
    let blocked = host.folder.path().join("blocked");
    write(&blocked, "a file where the folder should be");
    let run = Run::create(&host.config, "session", "/work", &blocked).unwrap();
    host.claim(OWN).unwrap();
    write(&run.sessions_dir().join(name(OWN)), &header(OWN, "/work", None));
    assert!(put_away(&host.config.state_dir, "session").is_err());
    let stored = find(&host.config, OWN).unwrap().path;

    fs::remove_file(&blocked).unwrap();
    put_away_earlier(&host.config.state_dir, "another session", Some(&stored)).unwrap();
    assert_eq!(read(stored), header(OWN, "/work", None));
}
