//! Stock clients work inside with no setting at all.

use sandbox_tests::{Script, World};
use serde_json::json;

#[test]
fn curl_over_both_protocols() {
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        let script = format!("curl -fsS {flag} -w ' HTTP/%{{http_version}}' {URL}");
        reads_the_repository(&World::new(), &script).prints(&format!(" HTTP/{version}"));
    }
}

#[test]
fn a_client_with_no_variables_finds_the_authority_in_the_system_bundle() {
    reads_the_repository(&World::new(), &format!("env -i /usr/bin/curl -fsS {URL}"));
}

#[test]
fn python_urllib_requests_and_httpx() {
    let world = World::new();
    world.run("", "python3 --version").prints("Python 3.13");
    for program in [
        format!("import urllib.request; print(urllib.request.urlopen('{URL}').read())"),
        format!("import requests; print(requests.get('{URL}').text)"),
        format!("import httpx; print(httpx.get('{URL}').text)"),
    ] {
        reads_the_repository(&world, &format!("python3 -c \"{program}\""));
    }
}

#[test]
fn pygithub_pages_under_each_user_and_enforcer() {
    for world in World::each() {
        let program = "import github, os\n\
            app = github.Github(auth=github.Auth.Token(os.environ['GITHUB_TOKEN'])).get_repo('acme/app')\n\
            print(app.full_name, len(list(app.get_issues())))";
        reads_the_repository(&world, &format!("python3 -c \"{program}\"")).prints("acme/app 75");
    }
}

#[test]
fn node_fetch_and_octokit() {
    let world = World::new();
    world.add_node_modules();
    world.write("fetch.mjs", format!("console.log(await (await fetch('{URL}')).text())"));
    reads_the_repository(&world, "node fetch.mjs");
    let octokit = "import { Octokit } from '@octokit/rest'\n\
        const octokit = new Octokit({ auth: process.env.GITHUB_TOKEN })\n\
        console.log((await octokit.repos.get({ owner: 'acme', repo: 'app' })).data.full_name)";
    world.write("octokit.mjs", octokit);
    reads_the_repository(&world, "node octokit.mjs");
}

#[test]
fn gh_api() {
    reads_the_repository(&World::new(), "gh api repos/acme/app");
}

#[test]
fn javas_http_client() {
    let world = World::new();
    let program = format!(
        "import java.net.URI; import java.net.http.*;\n\
         class Read {{ public static void main(String[] arguments) throws Exception {{\n\
           var request = HttpRequest.newBuilder(URI.create(\"{URL}\")).build();\n\
           System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());\n\
         }} }}"
    );
    world.write("Read.java", program);
    reads_the_repository(&world, "java Read.java").never_shows("Picked up");

    // Newer JDKs keep their roots in another format.
    world.write("../jdk/lib/security/cacerts", "PKCS12");
    let list = "keytool -list -storepass changeit -keystore ~/jdk/lib/security/cacerts";
    let keytool = world.inside("").env("JAVA_HOME", world.home().join("jdk")).args(["sh", "-c", list]);
    keytool.output().succeeds().prints("system-0,").prints("sandbox-");
}

#[test]
fn headless_chromium() {
    // Its own sandbox needs a nested user namespace.
    let chromium =
        "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom";
    reads_the_repository(&World::new(), &format!("{chromium} {URL}"));
}

#[test]
fn pip_installs_from_an_index() {
    let world = World::new();
    world.write("../wheel/tiny.py", "print('tiny works')");
    world.write("../wheel/tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n");
    world.write(
        "../wheel/tiny-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    world.write("../wheel/tiny-1.dist-info/RECORD", "");
    world.shell("cd ../wheel; python3 -m zipfile --create ../package *").succeeds();
    serve_package(&world, "/tiny-1-py3-none-any.whl");
    let page = Script::on("GET /simple/tiny/").host(INDEX).header("content-type", "text/html");
    world.script(page.body("<a href='/tiny-1-py3-none-any.whl'>tiny</a>"));
    let install = format!("python3 -m venv env; env/bin/pip install --index-url https://{INDEX}/simple tiny");
    world
        .run(&format!("--host {INDEX}"), &format!("{install}; env/bin/python -m tiny"))
        .succeeds()
        .prints("tiny works");
}

#[test]
fn npm_installs_from_a_registry() {
    let world = World::new();
    let manifest = json!({ "name": "tiny", "version": "1.0.0", "dist": { "tarball": format!("https://{INDEX}/tiny.tgz") } });
    world.write("../source/package/package.json", manifest.to_string());
    world.write("../source/package/index.js", "console.log('tiny works')");
    world.shell("tar -C ../source -czf ../package package").succeeds();
    serve_package(&world, "/tiny.tgz");
    let versions =
        json!({ "name": "tiny", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": manifest } });
    world.script(Script::on("GET /tiny").host(INDEX).json(versions));
    let install =
        format!("npm install --no-audit --registry https://{INDEX} tiny; node -e 'require(\"tiny\")'");
    world.run(&format!("--host {INDEX}"), &install).succeeds().prints("tiny works");
}

#[test]
fn the_example_policies_are_valid_and_the_script_runs() {
    let world = World::new();
    for entry in std::fs::read_dir(sandbox_tests::locations::project().join("examples/agents")).unwrap() {
        let file = entry.unwrap().path();
        world.write(file.file_name().unwrap(), std::fs::read(&file).unwrap());
    }
    world.shell("for policy in *.toml; do sandbox policy check --policy $policy; done").succeeds();
    world
        .run("--policy script.toml", "python3 unlabelled.py acme/app")
        .succeeds()
        .prints("#")
        .complains(" 0 refused");
}

#[track_caller]
fn reads_the_repository(world: &World, script: &str) -> sandbox_tests::Outcome {
    world.forget_requests();
    let outcome = world.run("--repo acme/app --preset read-only", script).succeeds().prints("acme/app");
    let seen = world.upstream_requests();
    assert!(seen.iter().any(|it| it.path == "/repos/acme/app" && it.has_token()), "{seen:#?}\n{outcome:?}");
    outcome
}

fn serve_package(world: &World, path: &str) {
    world.add_host(INDEX);
    let package = std::fs::read(world.home().join("package")).unwrap();
    world.script(Script::on(&format!("GET {path}")).host(INDEX).body(package));
}

const URL: &str = "https://api.github.com/repos/acme/app";
const INDEX: &str = "packages.example.com";
