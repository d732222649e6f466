//! What sets some operations apart: risk, sensitivity, and the permission that a token needs.

use super::Operation;

impl Operation {
    /// Whether its reply is a credential, or a way to get one. No policy can admit it.
    pub fn mints_credential(self) -> bool {
        self.is_write() && MINTING.contains(&self.name())
    }

    /// Whether only a rule with exactly this name admits it.
    pub fn is_sensitive(self) -> bool {
        static ALL: std::sync::LazyLock<Vec<bool>> = std::sync::LazyLock::new(|| {
            let is_sensitive = |operation: Operation| {
                let mut words = operation.path().unwrap_or_default().split('/');
                SENSITIVE.contains(&operation.name())
                    || words.any(|word| {
                        is_sensitive_word(word) || operation.is_write() && ACCESS_WORDS.contains(&word)
                    })
            };
            Operation::all().map(is_sensitive).collect()
        });
        ALL[usize::from(self.0)]
    }

    /// Whether plain `auto` covers it.
    pub fn is_low_risk(self) -> bool {
        LOW_RISK.contains(&self.name())
    }

    /// The repository permissions, by their names in GitHub's API, that a token needs for it.
    /// `None` if no repository permission covers it.
    pub fn permissions(self) -> Option<&'static [&'static str]> {
        let (group, name) = self.name().split_once('/')?;
        let Some(path) = self.path() else {
            return Some(match (group, name) {
                ("pulls", "approve" | "close" | "list-review-threads") => &["pull_requests"],
                // The mutations for auto-merge, drafts and threads all ask for the right to push.
                ("pulls", _) => &["contents", "pull_requests"],
                ("issues", _) => &["issues"],
                ("discussions", _) => &["discussions"],
                _ => &["contents"],
            });
        };
        let Some(rest) = path.strip_prefix("/repos/{owner}/{repo}") else {
            return matches!(group, "search" | "meta" | "rate-limit").then_some(&[]);
        };
        let words: Vec<&str> = rest.split('/').skip(1).collect();
        let has = |word| words.contains(&word);
        Some(match words.first().copied().unwrap_or_default() {
            "" | "collaborators" | "topics" | "rulesets" | "forks" if self.is_write() => &["administration"],
            _ if has("protection") || has("runners") || has("permissions") => &["administration"],
            "keys" | "transfer" | "invitations" | "autolinks" | "traffic" | "teams" => &["administration"],
            "environments" => &["environments"],
            "dependabot" if has("secrets") => &["dependabot_secrets"],
            "actions" if has("secrets") => &["secrets"],
            "actions" if has("variables") => &["actions_variables"],
            "actions" => &["actions"],
            "check-runs" | "check-suites" => &["checks"],
            "commits" if has("check-runs") || has("check-suites") => &["checks"],
            "commits" if has("status") || has("statuses") => &["statuses"],
            "statuses" => &["statuses"],
            "pulls" if self.is_write() && matches!(name, "merge" | "merge-async" | "update-branch") => {
                &["contents", "pull_requests"]
            }
            "pulls" | "stacks" => &["pull_requests"],
            "commits" if has("pulls") => &["pull_requests"],
            // Pull requests share these routes, under a permission of their own.
            "issues" if words.len() > 1 => &["issues", "pull_requests"],
            "issues" | "labels" | "milestones" | "assignees" => &["issues"],
            "contents" | "git" | "commits" | "comments" | "compare" | "branches" | "merges" | "readme"
            | "merge-upstream" | "releases" | "tarball" | "zipball" | "dispatches" | "activity"
            | "dependency-graph" | "codeowners" | "community" => &["contents"],
            "deployments" => &["deployments"],
            "pages" => &["pages"],
            "hooks" => &["repository_hooks"],
            "code-scanning" => &["security_events"],
            "dependabot" => &["vulnerability_alerts"],
            "secret-scanning" => &["secret_scanning_alerts"],
            "security-advisories" => &["repository_advisories"],
            _ if self.is_write() => return None,
            _ => &[],
        })
    }
}

/// Whether a path with this segment concerns keys, secrets, hooks, collaborators or protection.
pub fn is_sensitive_word(word: &str) -> bool {
    SENSITIVE_WORDS.contains(&word)
}

const SENSITIVE_WORDS: &[&str] = &[
    "collaborators",
    "deployment-branch-policies",
    "deployment_protection_rules",
    "gpg_keys",
    "hook",
    "hooks",
    "invitations",
    "keys",
    "migrations",
    "organization-secrets",
    "organization-variables",
    "outside_collaborators",
    "personal-access-token-requests",
    "personal-access-tokens",
    "private-registries",
    "protection",
    "repository_invitations",
    "rulesets",
    "secrets",
    "ssh_signing_keys",
    "transfer",
    "variables",
];

/// Writing under these changes who may do what.
const ACCESS_WORDS: &[&str] = &[
    "emails",
    "environments",
    "installations",
    "members",
    "memberships",
    "oidc",
    "organization-roles",
    "pending_deployments",
    "permissions",
    "policies",
    "runner-groups",
    "runners",
    "security-managers",
    "teams",
];

const SENSITIVE: &[&str] = &[
    "credentials/revoke",
    "orgs/delete",
    "orgs/update",
    "repos/delete",
    "repos/update",
    "secret-scanning/create-push-protection-bypass",
];

const MINTING: &[&str] = &[
    "actions/create-registration-token-for-org",
    "actions/create-registration-token-for-repo",
    "actions/create-remove-token-for-org",
    "actions/create-remove-token-for-repo",
    "actions/generate-runner-jitconfig-for-org",
    "actions/generate-runner-jitconfig-for-repo",
    "apps/check-token",
    "apps/create-from-manifest",
    "apps/create-installation-access-token",
    "apps/reset-token",
    "apps/scope-token",
];

const LOW_RISK: &[&str] = &[
    "activity/mark-thread-as-read",
    "discussions/add-comment",
    "gists/create-comment",
    "issues/add-assignees",
    "issues/add-labels",
    "issues/create-comment",
    "issues/remove-assignees",
    "issues/remove-label",
    "pulls/create-reply-for-review-comment",
    "pulls/request-reviewers",
    "pulls/resolve-thread",
    "reactions/create-for-issue",
    "reactions/create-for-issue-comment",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_name_is_an_operation() {
        for name in [SENSITIVE, MINTING, LOW_RISK].concat() {
            assert!(Operation::find(name).is_some_and(Operation::is_write), "{name}");
        }
    }

    #[test]
    fn reads_of_keys_and_hooks_are_sensitive_too() {
        for name in ["repos/list-deploy-keys", "repos/list-webhooks", "repos/transfer", "repos/delete"] {
            assert!(Operation::named(name).is_sensitive(), "{name}");
        }
        assert!(!Operation::named("issues/create").is_sensitive());
    }
}
