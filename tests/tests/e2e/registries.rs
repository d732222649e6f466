//! Each package manager installs through a read-only host, and cannot publish there.

use std::fs;
use std::path::Path;

use sandbox_tests::{Agent, Script, World};
use serde_json::json;

const REGISTRY: &str = "https://packages.example.com";

fn registry() -> World {
    let world = World::new();
    world.add_host("packages.example.com");
    world.script(Script::on("/*").status(404).body("{}"));
    world
}

/// Serves a file of the workspace, and gives its digest as `tool` prints it.
fn serve(world: &World, path: &str, file: &str, tool: &str) -> String {
    world.script(Script::on(&format!("GET {path}")).body(fs::read(world.workspace().join(file)).unwrap()));
    world.shell(&format!("{tool} {file} | cut -d' ' -f1")).stdout.trim().to_owned()
}

fn start(world: &World, programs: &Path) -> Agent {
    let path = format!("{}:{}", programs.display(), world.shell("echo $PATH").stdout.trim());
    Agent::start(world.inside("--read-host packages.example.com").env("PATH", path))
}

/// `publishers` attempts were refused, and nothing but reads without a credential arrived.
fn ends_unpublished(world: &World, agent: Agent, publishers: usize) {
    agent.finish();
    world.upstream_saw_no_write();
    assert!(world.upstream_requests().iter().all(|seen| seen.header("authorization").is_none()));
    let is_publish = |call: &&serde_json::Value| {
        call["reason"] == "host"
            && call["method"] != "GET"
            && !call["path"].to_string().contains("/security/")
    };
    assert_eq!(world.receipts().iter().filter(is_publish).count(), publishers);
}

#[test]
fn npm_pnpm_and_yarn() {
    let world = registry();
    world.write("package/package.json", r#"{ "name": "@acme/left", "version": "1.0.0" }"#);
    world.shell("tar czf left.tgz package").succeeds();
    let shasum = serve(&world, "/left.tgz", "left.tgz", "sha1sum");
    let dist = json!({ "tarball": format!("{REGISTRY}/left.tgz"), "shasum": shasum });
    let versions = json!({ "1.0.0": { "name": "@acme/left", "version": "1.0.0", "dist": dist } });
    let time = json!({ "1.0.0": "2020-01-01T00:00:00Z" });
    let document = json!({ "name": "@acme/left", "dist-tags": { "latest": "1.0.0" }, "versions": versions, "time": time });
    for path in ["GET /@acme%2fleft", "GET /@acme%2Fleft"] {
        world.script(Script::on(path).json(document.clone()));
    }
    let mut agent = start(&world, &world.add_tools("clients").join("node_modules/.bin"));
    for tool in ["npm", "pnpm", "yarn"] {
        world.write(format!("{tool}/package.json"), r#"{ "name": "mine", "version": "1.0.0" }"#);
        world.write(
            format!("{tool}/.npmrc"),
            format!("registry={REGISTRY}/\n//packages.example.com/:_authToken=own"),
        );
        agent
            .shell(&format!("cd {tool}; {tool} add @acme/left && ls node_modules/@acme/left/package.json"))
            .succeeds();
        agent.shell(&format!("cd {tool}; {tool} publish --registry {REGISTRY}/ </dev/null")).fails();
    }
    ends_unpublished(&world, agent, 3);
}

#[test]
fn pip_and_uv() {
    let world = registry();
    world.write("left.py", "");
    world.write("left-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: left\nVersion: 1.0\n");
    world.write("left-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    world.write("left-1.0.dist-info/RECORD", "");
    let wheel = "left-1.0-py3-none-any.whl";
    world.shell(&format!("python3 -m zipfile -c {wheel} left.py left-1.0.dist-info")).succeeds();
    serve(&world, &format!("/files/{wheel}"), wheel, "sha256sum");
    let page = format!(r#"<a href="/files/{wheel}">{wheel}</a>"#);
    world.script(Script::on("/simple/left/").header("content-type", "text/html").body(page));
    world.script(Script::on("HEAD /files/*").status(200).body(""));
    let mut agent = start(&world, &world.add_tools("managers").join("bin"));
    for (tool, folder) in [("python3 -m pip", "one"), ("uv pip", "two")] {
        agent
            .shell(&format!(
                "{tool} install -i {REGISTRY}/simple --target {folder} left && ls {folder}/left.py"
            ))
            .succeeds();
    }
    agent.shell(&format!("uv publish --publish-url {REGISTRY}/legacy/ --token own {wheel}")).fails();
    ends_unpublished(&world, agent, 1);
}

#[test]
fn cargo() {
    let world = registry();
    let manifest = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    world.write("left-1.0.0/Cargo.toml", manifest("left"));
    world.write("left-1.0.0/src/lib.rs", "");
    world.shell("tar czf left.crate left-1.0.0").succeeds();
    let checksum = serve(&world, "/files/left/1.0.0/download", "left.crate", "sha256sum");
    world.script(
        Script::on("/config.json").json(json!({ "dl": format!("{REGISTRY}/files"), "api": REGISTRY })),
    );
    let entry = json!({ "name": "left", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {} });
    world.script(Script::on("/le/ft/left").json(entry));
    let settings = format!("[registries.own]\nindex = 'sparse+{REGISTRY}/'\ntoken = 'hunter2'\n");
    world.write("../.cargo/config.toml", settings);
    world.write(
        "mine/Cargo.toml",
        manifest("mine") + "[dependencies]\nleft = { version = '1', registry = 'own' }",
    );
    world.write("mine/src/lib.rs", "");

    let (toolchain, mounted) = (Path::new(env!("CARGO")).ancestors().nth(2).unwrap(), world.path("rust"));
    world.create_folder(&mounted);
    world.as_root("mount").args(["--bind", "-o", "ro"]).arg(toolchain).arg(&mounted).output().succeeds();
    let mut agent = start(&world, &mounted.join("bin"));
    agent.shell("cd mine; cargo fetch && ls ~/.cargo/registry/cache/*/left-1.0.0.crate").succeeds();
    agent.shell("cd mine; CARGO_REGISTRIES_OWN_TOKEN=own cargo publish --registry own --no-verify").fails();
    ends_unpublished(&world, agent, 1);
}

/// Go has no way to publish: a module is a tag in its repository.
#[test]
fn go() {
    let world = registry();
    let module = "module example.com/left\n";
    world.write("example.com/left@v1.0.0/go.mod", module);
    let zip = "import zipfile; zipfile.ZipFile('left.zip', 'w').write('example.com/left@v1.0.0/go.mod')";
    world.outside("python3").args(["-c", zip]).output().succeeds();
    serve(&world, "/example.com/left/@v/v1.0.0.zip", "left.zip", "sha256sum");
    world.script(Script::on("/example.com/left/@v/v1.0.0.mod").body(module));
    world.script(Script::on("/example.com/left/@v/v1.0.0.info").json(json!({ "Version": "v1.0.0" })));
    world.write("../.config/go/env", format!("GOPROXY={REGISTRY}\nGOSUMDB=off\nGOFLAGS=-modcacherw\n"));
    let mut agent = start(&world, &world.add_tools("managers").join("bin"));
    agent
        .shell("go mod download example.com/left@v1.0.0 && ls ~/go/pkg/mod/example.com/left@v1.0.0")
        .succeeds();
    ends_unpublished(&world, agent, 0);
}

/// Deploying takes a plugin that is not at hand, so curl makes its request.
#[test]
fn maven() {
    let world = registry();
    let left = "<groupId>acme</groupId><artifactId>left</artifactId><version>1</version>";
    let project = |rest: String| format!("<project><modelVersion>4.0.0</modelVersion>{rest}</project>");
    world.script(
        Script::on("GET /acme/left/1/left-1.pom").body(project(format!("{left}<packaging>pom</packaging>"))),
    );
    world.write("pom.xml", project(format!("<parent>{left}</parent><artifactId>mine</artifactId>")));
    let mirror = format!("<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{REGISTRY}</url></mirror>");
    world.write("../.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    let mut agent = start(&world, Path::new("/usr/bin"));
    agent.shell("mvn -B -q validate && ls ~/.m2/repository/acme/left/1/left-1.pom").succeeds();
    agent.shell(&format!("curl -fT pom.xml {REGISTRY}/acme/mine/1/mine-1.pom")).fails();
    ends_unpublished(&world, agent, 1);
}
