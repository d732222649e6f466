//! Which names are GitHub's, and where each of its services is in each edition.

use std::sync::LazyLock;

/// The hosts of the one GitHub that the token is for.
#[derive(Clone, Debug)]
pub struct Hosts {
    site: String,
    /// The first entry for a service is the one that we use. Longer prefixes come first.
    mounts: Vec<Mount>,
}

/// What a host name is to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    /// A host of the token's GitHub, whose requests we read and judge.
    Served,
    /// GitHub's, so never tunnelled, but good only for the signed URLs that GitHub hands out.
    Unserved,
    /// A host of GitHub Packages. It shares GitHub's addresses, so it is never tunnelled, and is only read.
    Packages,
    /// The same for container images. No key is attached there, since the registry trades one for another.
    Containers,
    /// Not GitHub's.
    Other,
}

/// A part of GitHub. An edition puts it on a host of its own, or under a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// REST.
    Api,
    /// The GraphQL endpoint, and anything below it.
    Graphql,
    /// Uploads of release assets.
    Uploads,
    /// Raw files.
    Raw,
    /// Raw files that are kept in LFS.
    Media,
    /// Archives.
    Codeload,
    /// git, LFS, and the web addresses of archives and release assets.
    Web,
}

#[derive(Clone, Debug)]
struct Mount {
    service: Service,
    host: String,
    prefix: &'static str,
}

impl Hosts {
    /// github.com, or the Enterprise host that the policy names.
    pub fn new(host: Option<&str>) -> Self {
        use Service::{Api, Codeload, Graphql, Media, Raw, Uploads, Web};

        let site = host.unwrap_or(PUBLIC).to_ascii_lowercase();
        let at = |service, label: &str, prefix| Mount { service, host: format!("{label}{site}"), prefix };
        let mut mounts = if site == PUBLIC || site.ends_with(".ghe.com") {
            vec![at(Graphql, "api.", "/graphql"), at(Api, "api.", ""), at(Uploads, "uploads.", "")]
        } else {
            vec![
                at(Graphql, "", "/api/graphql"),
                at(Api, "", "/api/v3"),
                at(Uploads, "", "/api/uploads"),
                at(Raw, "", "/raw"),
                at(Media, "", "/media"),
                at(Codeload, "", "/_codeload"),
                // With subdomain isolation.
                at(Uploads, "uploads.", ""),
            ]
        };
        let content = if site == PUBLIC { CONTENT } else { &site };
        for (service, label, prefix) in [(Raw, "raw", ""), (Media, "media", "/media")] {
            mounts.push(Mount { service, host: format!("{label}.{content}"), prefix });
        }
        mounts.extend([at(Codeload, "codeload.", ""), at(Web, "", "")]);
        Self { site, mounts }
    }

    /// What `host`, in lower case, is to us.
    pub fn classify(&self, host: &str) -> HostKind {
        let is_under =
            |domain: &str| host.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.'));
        let registry = host
            .split_once('.')
            .filter(|&(_, domain)| domain == "pkg.github.com" || domain == self.site && domain != PUBLIC);
        let registry = registry.map(|(label, _)| label);
        if self.mounts.iter().any(|mount| mount.host == host) {
            HostKind::Served
        } else if host == CONTAINERS || matches!(registry, Some("containers" | "docker")) {
            HostKind::Containers
        } else if matches!(registry, Some("npm" | "maven" | "nuget" | "rubygems"))
            || matches!(host.split_once('.'), Some((label, CONTENT)) if label.starts_with("pkg-") || label == "github-registry-files")
        {
            HostKind::Packages
        } else if [PUBLIC, CONTENT, &self.site].into_iter().any(is_under) {
            HostKind::Unserved
        } else {
            HostKind::Other
        }
    }

    /// The `Authorization` that stands for nobody, if `host` serves even what is public only with one.
    pub fn anonymous_authorization(host: &str) -> Option<&'static str> {
        (host == CONTAINERS).then_some("Bearer QQ==")
    }

    /// The host of the REST API.
    pub fn api_host(&self) -> &str {
        self.address(Service::Api).0
    }

    /// The host of git and of the pages: `github.com`.
    pub fn web_host(&self) -> &str {
        &self.site
    }

    /// The host of `service`, and the prefix of its paths there.
    pub fn address(&self, service: Service) -> (&str, &'static str) {
        let mount = self.mounts.iter().find(|mount| mount.service == service);
        mount.map_or((&self.site, ""), |mount| (&mount.host, mount.prefix))
    }

    /// The full URL of `path` in `service`.
    pub fn url(&self, service: Service, path: &str) -> String {
        let (host, prefix) = self.address(service);
        format!("https://{host}{prefix}{path}")
    }

    /// The service that a request is for, and its path there. `path` may have a query.
    pub fn locate<'p>(&self, host: &str, path: &'p str) -> Option<(Service, &'p str)> {
        self.mounts.iter().filter(|mount| mount.host == host).find_map(|mount| {
            let rest = path.strip_prefix(mount.prefix)?;
            (rest.is_empty() || rest.starts_with(['/', '?'])).then_some((mount.service, rest))
        })
    }

    /// The same on github.com, whichever GitHub the token is for.
    pub(crate) fn locate_public<'p>(host: &str, path: &'p str) -> Option<(Service, &'p str)> {
        static HOSTS: LazyLock<Hosts> = LazyLock::new(|| Hosts::new(None));
        HOSTS.locate(host, path)
    }

    /// [`locate`](Self::locate) for a full URL.
    pub fn locate_url<'u>(&self, url: &'u str) -> Option<(Service, &'u str)> {
        let address = url.strip_prefix("https://")?;
        let (host, path) = address.split_at(address.find('/')?);
        self.locate(host, path)
    }
}

const PUBLIC: &str = "github.com";
const CONTAINERS: &str = "ghcr.io";
const CONTENT: &str = "githubusercontent.com";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_edition_has_its_own_addresses() {
        for (host, url) in [
            (None, "https://api.github.com/user"),
            (Some("Acme.ghe.com"), "https://api.acme.ghe.com/user"),
            (Some("git.example.com"), "https://git.example.com/api/v3/user"),
        ] {
            let hosts = Hosts::new(host);
            assert_eq!(hosts.url(Service::Api, "/user"), url);
            assert_eq!(hosts.locate_url(url), Some((Service::Api, "/user")));
        }
    }

    #[test]
    fn a_prefix_ends_at_a_segment() {
        let hosts = Hosts::new(Some("git.example.com"));
        assert_eq!(hosts.locate("git.example.com", "/rawlins/app"), Some((Service::Web, "/rawlins/app")));
    }

    #[test]
    fn an_enterprise_token_never_goes_to_the_public_site() {
        let hosts = Hosts::new(Some("git.example.com"));
        for host in ["github.com", "api.github.com", "raw.githubusercontent.com", "pages.git.example.com"] {
            assert_eq!(hosts.classify(host), HostKind::Unserved, "{host}");
        }
        assert_eq!(hosts.classify("notgithub.com"), HostKind::Other);
        assert_eq!(hosts.classify("maven.git.example.com"), HostKind::Packages);
    }
}
