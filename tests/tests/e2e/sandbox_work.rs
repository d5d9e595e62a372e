//! Real tools do real work in the sandbox with none of our settings changed, and with packages from the test's mirror.

use std::path::{Path, PathBuf};

use base64::Engine;

use crate::prelude::*;
use crate::real_projects::{assert_holds, tool_results};

/// A user's machine, whose home has this machine's toolchains.
fn machine() -> World {
    let world = World::default().with_sandbox(SandboxLevel::Full).with("NO_COLOR", "1");
    for (variable, name) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        let real = std::env::var_os(variable).map_or_else(|| std::env::home_dir().unwrap().join(name), PathBuf::from);
        std::os::unix::fs::symlink(real, world.home.join(name)).unwrap();
    }
    world.write(".gitignore", "node_modules/\ntarget/\n.venv/\n__pycache__/\n");
    world
}

fn serve_folder(folder: PathBuf) -> Site {
    Site::serve(move |path| {
        let index = if path.ends_with('/') { "index.html" } else { "" };
        std::fs::read(folder.join(format!("{}{index}", &path[1..]))).ok()
    })
}

/// Each file of these folders of the home, with its checksum.
fn contents(world: &World, folders: &str) -> String {
    world.sh(&format!("cd; find {folders} -type f -exec cksum {{}} + | sort"))
}

/// Where npm's cache keeps the tarball with this `integrity`.
fn tarball_path(integrity: &str) -> String {
    let (algorithm, digest) = integrity.split_once('-').unwrap();
    let digest = base64::prelude::BASE64_STANDARD.decode(digest).unwrap();
    let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("/{algorithm}/{}/{}/{}", &hex[..2], &hex[2..4], &hex[4..])
}

/// Writes a project with jest and vite that is locked to this registry. Returns the URL of jest's tarball.
fn write_node_project(world: &World, packages: &Path, registry: &str) -> String {
    let mut lock: Value = serde_json::from_str(&world.read(packages.join("package-lock.json"))).unwrap();
    for package in lock["packages"].as_object_mut().unwrap().values_mut() {
        if let Some(path) = package["integrity"].as_str().map(tarball_path) {
            package["resolved"] = json!(format!("{registry}{path}"));
        }
    }
    world.write("package-lock.json", lock.to_string());
    let scripts = json!({"test": "jest", "dev": "vite"});
    let manifest = json!({"private": true, "scripts": scripts, "dependencies": lock["packages"][""]["dependencies"]});
    world.write("package.json", manifest.to_string());
    world.write("sum.test.js", "test('adds', () => expect(2 + 3).toBe(5));\n");
    world.write("index.html", "<body><script type='module' src='/main.ts'></script></body>\n");
    world.write("main.ts", "const sum: number = 2 + 3;\ndocument.body.append(`The sum is ${sum}`);\n");
    lock["packages"]["node_modules/jest"]["resolved"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs Chromium"]
fn npm_ci_jest_vite_and_chromium_work_behind_the_hosts_proxy() {
    let packages = installed("tests/clients/install", "mirror");
    let mirror = serve_folder(packages.join("npm/_cacache/content-v2"));
    let world = machine().with("HTTP_PROXY", mirror.url()).with("NO_PROXY", "127.0.0.1");
    let registry = format!("http://{}", FAR_HOSTS[0]);
    world.write(world.home.join(".npmrc"), format!("registry={registry}/\naudit=false\nupdate-notifier=false\n"));
    let jest = write_node_project(&world, &packages, &registry);
    world.sh(&format!("git add . && git commit -qm Project && npm cache add {jest}"));
    let jest_downloads = mirror.requests_with(&jest).len();
    let cache = contents(&world, ".npm");
    world.sh(&format!("echo proxy={} >> ~/.npmrc", mirror.url()));

    let steps = [
        Step::bash("npm ci && npm test"),
        Step::bash("setsid --fork npm run dev >/tmp/vite.log 2>&1; until curl -s localhost:5173; do sleep 0.1; done"),
        // With no proxy, its calls to its maker go nowhere.
        Step::bash("chromium --headless --no-sandbox --no-proxy-server --dump-dom http://localhost:5173 2>/dev/null"),
        Step::say("Serving."),
    ];
    let id = world.start(&["--isolate"], steps);
    world.wait(&id);
    let [tested, _, rendered] = tool_results(&world);
    assert_holds(&tested, "1 passed, 1 total");
    assert_holds(&rendered, "The sum is 5");
    let (port, address) = world.forward(&id, 5173);
    assert_holds(&http(&address, "GET /main.ts", &[], "").body, "const sum = ");
    world.cli(&["close", &id]).ok();
    Ran::from(port).ok();

    assert!(mirror.requests_with("/sha512/").len() > 200);
    assert_eq!(mirror.requests_with(&jest).len(), jest_downloads, "the cache is warm");
    assert_eq!(contents(&world, ".npm"), cache);
}

/// Adds a crate whose one function returns its name, to a sparse registry in that folder.
fn publish_crate(world: &World, registry: &Path, name: &str) {
    let source = world.root().join(format!("{name}-1.0.0"));
    world.write(source.join("Cargo.toml"), manifest(name, ""));
    world.write(source.join("src/lib.rs"), format!("pub fn name() -> &'static str {{ {name:?} }}\n"));
    let archive = registry.join(format!("{name}.crate"));
    let pack = format!("tar -czf '{0}' -C .. {name}-1.0.0 && sha256sum '{0}'", archive.display());
    let entry = json!({"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": world.sh(&pack)[..64]});
    world.write(registry.join(&name[..2]).join(&name[2..4]).join(name), entry.to_string());
}

fn manifest(name: &str, dependencies: &str) -> String {
    format!("[package]\nname = {name:?}\nversion = \"1.0.0\"\nedition = \"2021\"\n[dependencies]\n{dependencies}\n")
}

/// Each project's page lists every wheel, and pip picks its own.
fn serve_wheels(folder: PathBuf) -> Site {
    Site::serve(move |path| {
        if !path.starts_with("/simple/") {
            return std::fs::read(folder.join(&path[1..])).ok();
        }
        let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        Some(names.map(|name| format!("<a href='/{name}'>{name}</a>")).collect::<String>().into())
    })
}

#[test]
#[ignore = "needs Python"]
fn cargo_test_pip_and_pytest_work_with_mirrors_on_the_hosts_loopback() {
    let world = machine();
    let wheels = serve_wheels(installed("tests/clients/install", "mirror").join("wheels"));
    world.write(world.home.join(".config/pip/pip.conf"), format!("[global]\nindex-url = {}/simple/\n", wheels.url()));
    world.write("test_sum.py", "def test_adds():\n    assert 2 + 3 == 5\n");

    let registry = world.root().join("registry");
    let crates = serve_folder(registry.clone());
    let url = crates.url();
    world.write(registry.join("config.json"), json!({"dl": format!("{url}/{{crate}}.crate")}).to_string());
    for name in ["warm", "cold"] {
        publish_crate(&world, &registry, name);
    }
    let settings = format!("[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+{url}/'\n");
    world.write(world.home.join(".cargo/config.toml"), settings);
    world.write(
        "src/lib.rs",
        "#[test]\nfn links() { assert_eq!([warm::name(), cold::name()], [\"warm\", \"cold\"]); }\n",
    );
    world.write("Cargo.toml", manifest("app", "warm = '1'"));
    world.sh("cargo fetch");
    world.write("Cargo.toml", manifest("app", "warm = '1'\ncold = '1'"));
    world.sh("git add . && git commit -qm Project");
    let cache = contents(&world, ".cargo");

    let steps = [
        Step::bash("cargo test --lib"),
        Step::bash("python3 -m venv .venv && .venv/bin/pip install -q pytest && .venv/bin/pytest -q"),
        Step::say("Tested."),
    ];
    world.run(&["--isolate"], steps);
    let [rust, python] = tool_results(&world);
    assert_holds(&rust, "1 passed; 0 failed");
    assert_holds(&python, "1 passed");

    let downloads = ["warm.crate", "cold.crate"].map(|name| crates.requests_with(name).len());
    assert_eq!(downloads, [1, 1], "one before the session, and one in it");
    assert_eq!(contents(&world, ".cargo"), cache);
    assert_eq!(wheels.requests_with("GET /pytest-").len(), 1);
}
