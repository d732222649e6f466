//! A test's view of the stand-in: its names, what it saw, and what it will answer.

use std::fs::OpenOptions;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;

use serde_json::Value;

use crate::control::{GITHUB_ADDRESS, Instruction, LOCAL_ADDRESS, PUBLIC_ADDRESS};
use crate::{Script, Seen, World};

impl World {
    /// Every request that reached the stand-in, under any name, in order.
    pub fn upstream_requests(&self) -> Vec<Seen> {
        serde_json::from_value(self.namespace.instruct(&Instruction::Requests)).expect("it is a list")
    }

    /// The same requests, each as `"METHOD /path?query"`.
    pub fn upstream_calls(&self) -> Vec<String> {
        self.upstream_requests().iter().map(|seen| format!("{} {}", seen.method, seen.path)).collect()
    }

    /// The requests that could change something.
    pub fn upstream_writes(&self) -> Vec<Seen> {
        self.upstream_requests().into_iter().filter(Seen::is_write).collect()
    }

    /// Asserts that no request reached the stand-in.
    #[track_caller]
    pub fn upstream_saw_nothing(&self) {
        assert_eq!(self.upstream_calls(), [""; 0], "requests reached the upstream");
    }

    /// Asserts that nothing but reads, such as the proxy's look-ups, reached the stand-in.
    #[track_caller]
    pub fn upstream_saw_no_write(&self) {
        let writes = self.upstream_writes();
        assert!(writes.is_empty(), "writes reached the upstream: {writes:#?}");
    }

    /// Empties the request log.
    pub fn forget_requests(&self) {
        self.namespace.instruct(&Instruction::Forget);
    }

    /// Scripts a reply or a fault. The latest script that matches is used.
    pub fn script(&self, script: Script) {
        self.namespace.instruct(&Instruction::Script(Box::new(script)));
    }

    /// Lets one held reply, or one further event, go.
    pub fn release(&self) {
        self.namespace.instruct(&Instruction::Release);
    }

    /// Makes the stand-in close its open connections.
    pub fn disconnect_upstream(&self) {
        self.namespace.instruct(&Instruction::Disconnect);
    }

    /// Makes the stand-in offer only HTTP/1.1 to new connections.
    pub fn only_http1(&self) {
        self.namespace.instruct(&Instruction::OnlyHttp1);
    }

    /// Makes the stand-in show a self-signed certificate for this host.
    pub fn distrust(&self, host: &str) {
        self.namespace.instruct(&Instruction::Distrust(host.into()));
    }

    /// The certificate of the authority that vouches for the stand-in.
    pub fn authority(&self) -> PathBuf {
        self.path("github/authority.pem")
    }

    /// A file with a trusted certificate and its key, for a server of the test's own.
    pub fn certificate(&self, host: &str) -> PathBuf {
        let pem = self.namespace.instruct(&Instruction::Certificate(host.into()));
        self.write(self.path(format!("certificates/{host}.pem")), pem.as_str().expect("it is text"))
    }

    /// Makes an API call as someone else on GitHub would: outside the sandbox and the log.
    #[track_caller]
    pub fn github(&self, method: &str, path: &str, body: Value) -> Value {
        let mut answer =
            self.namespace.instruct(&Instruction::Call { method: method.into(), path: path.into(), body });
        assert!(answer["status"].as_u64() < Some(300), "{method} {path} gave {answer}");
        answer["body"].take()
    }

    /// Everything that the stand-in holds, except git's objects.
    pub fn model(&self) -> Value {
        self.namespace.instruct(&Instruction::Model)
    }

    /// Changes what the stand-in holds.
    pub fn edit_model(&self, edit: impl FnOnce(&mut Value)) {
        let mut model = self.model();
        edit(&mut model);
        self.namespace.instruct(&Instruction::SetModel(model));
    }

    /// Adds a host at a local address. On ports 443 and 80 it echoes requests, unless scripted.
    pub fn add_host(&self, name: &str) {
        self.add_host_at(name, LOCAL_ADDRESS);
    }

    /// Adds such a host at an address that counts as public.
    pub fn add_public_host(&self, name: &str) {
        self.add_host_at(name, PUBLIC_ADDRESS);
    }

    /// Makes a name resolve to this address, outside the sandbox.
    pub fn add_host_at(&self, name: &str, address: impl Into<IpAddr>) {
        let hosts = OpenOptions::new().append(true).open(self.path("etc/hosts"));
        hosts.and_then(|mut hosts| writeln!(hosts, "{} {name}", address.into())).expect("it is writable");
    }

    pub(crate) fn add_github_hosts(&self) {
        self.add_host_at(GITHUB_HOSTS, GITHUB_ADDRESS);
        self.add_public_host(STORAGE_HOSTS);
    }
}

const GITHUB_HOSTS: &str = "github.com api.github.com uploads.github.com codeload.github.com gist.github.com \
    lfs.github.com raw.githubusercontent.com media.githubusercontent.com \
    github.example.com acme.ghe.com api.acme.ghe.com uploads.acme.ghe.com";

const STORAGE_HOSTS: &str = "objects.githubusercontent.com release-assets.githubusercontent.com \
    github-cloud.githubusercontent.com results-receiver.actions.githubusercontent.com \
    github-cloud.s3.amazonaws.com productionresultssa0.blob.core.windows.net";
