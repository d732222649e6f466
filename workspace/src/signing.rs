//! Has git inside send each new commit out to be signed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use sandbox_common::private::{self, Durability};
use sandbox_host::{SIGNING_HOST, Signer, paths};

use crate::environment::Environment;
use crate::layout::{Layout, real_path};

/// Hides the key, and puts a program in gpg's place.
pub fn install(signer: &Signer, layout: &mut Layout, environment: &mut Environment) -> anyhow::Result<()> {
    if let Some(file) = signer.key_file() {
        // Given the public half, ssh-keygen looks for the other beside it.
        let private = file.extension().is_some_and(|it| it == "pub").then(|| file.with_extension(""));
        layout.forbid(private.as_deref().unwrap_or(file), "the key that signs commits")?;
    }

    // A file that exists only inside cannot be run, so this one is kept on the host, out of any agent's reach.
    let (folder, script) = (paths::state()?, include_str!("sign.sh").replace("SIGNING_HOST", SIGNING_HOST));
    let write = || {
        private::create_folder(&folder)?;
        let draft = private::stage(&folder, script.as_bytes(), Durability::Later)?;
        fs::set_permissions(draft.path(), Permissions::from_mode(0o700))?;
        std::io::Result::Ok(draft.persist(folder.join("sign.sh")).map(drop)?)
    };
    if fs::read(folder.join("sign.sh")).ok().as_deref() != Some(script.as_bytes()) {
        write().with_context(|| format!("cannot write in {}", folder.display()))?;
    }
    layout.lend(Path::new(PROGRAM), &real_path(&folder.join("sign.sh")));

    // Whatever kind of signature comes back, git puts it into the commit as it is.
    let settings = [("commit.gpgsign", "true"), ("gpg.format", "openpgp"), ("gpg.program", PROGRAM)];
    let first: usize = environment.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    for (index, (key, value)) in (first..).zip(settings) {
        environment.set(&format!("GIT_CONFIG_KEY_{index}"), key);
        environment.set(&format!("GIT_CONFIG_VALUE_{index}"), value);
    }
    environment.set("GIT_CONFIG_COUNT", (first + settings.len()).to_string());
    Ok(())
}

const PROGRAM: &str = "/run/sandbox/sign";
