//! `hosts` and `read_hosts`: the names and ports, other than GitHub's, that an agent may reach.

use std::sync::Arc;

use crate::wildcards::Wildcards;

/// A list of hosts.
#[derive(Clone, Debug, Default)]
pub struct HostList {
    written: Vec<Arc<str>>,
    index: Wildcards<Vec<(Option<u16>, HostRule)>>,
}

/// The entry that admits a host.
#[derive(Clone, Debug)]
pub struct HostRule {
    /// The entry, as written.
    pub text: Arc<str>,
    /// Whether it spells the name out.
    pub is_exact: bool,
}

impl HostList {
    /// The entry that admits `name`, in lower case, on `port`.
    pub fn find(&self, name: &str, port: u16) -> Option<&HostRule> {
        let admits = |own: &Option<u16>| own.map_or(DEFAULT_PORTS.contains(&port), |own| own == port);
        self.index.matching(name).flatten().find(|(own, _)| admits(own)).map(|(_, rule)| rule)
    }

    /// The entries, as written.
    pub fn written(&self) -> &[Arc<str>] {
        &self.written
    }

    /// Every port that some entry admits, and those of GitHub.
    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.index.values().flatten().filter_map(|(port, _)| *port).chain(DEFAULT_PORTS)
    }

    pub(crate) fn add(&mut self, typed: &str) -> Result<(), String> {
        parse(typed).map(|(name, port)| self.insert(typed, &name, port))
    }

    /// As [`Self::add`], for a list in which `*` may stand alone.
    pub(crate) fn add_or_any(&mut self, typed: &str) -> Result<(), String> {
        if typed.trim() != "*" {
            return self.add(typed);
        }
        self.insert("*", "*", None);
        Ok(())
    }

    fn insert(&mut self, typed: &str, name: &str, port: Option<u16>) {
        let rule = HostRule { text: typed.into(), is_exact: !name.starts_with('*') };
        self.written.push(rule.text.clone());
        self.index.entry(name).push((port, rule));
    }
}

/// A host and a port as a list of hosts spells them.
pub fn host_entry(name: &str, port: u16) -> String {
    if DEFAULT_PORTS.contains(&port) { name.to_owned() } else { format!("{name}:{port}") }
}

/// The name and port of a host as people write it, a URL with no path included.
pub(crate) fn parse(typed: &str) -> Result<(String, Option<u16>), String> {
    let text = typed.trim();
    let text = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    if text.contains(['/', '@']) {
        return Err("a host has no path and no user: write only its name".into());
    }
    let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((name, port)) => (
            name,
            Some(
                port.parse()
                    .ok()
                    .filter(|&port| port != 0)
                    .ok_or("the port must be a number from 1 to 65535")?,
            ),
        ),
        None => (text, None),
    };
    let (star, domain) = name.strip_prefix("*.").map_or(("", name), |domain| ("*.", domain));
    let domain = domain.trim_end_matches('.');
    if domain.contains('*') || !star.is_empty() && !domain.contains('.') {
        return Err(
            "`*` may only stand before a domain, as in `*.example.org`, or alone in `read_hosts`".into()
        );
    }
    match url::Host::parse(domain) {
        Ok(url::Host::Domain(domain)) if domain == "localhost" => {
            Err("localhost inside is the agent's own: reach a local service with `ports = { host = [PORT] }`"
                .into())
        }
        Ok(url::Host::Domain(domain)) => Ok((format!("{star}{domain}"), port)),
        Ok(_) => {
            Err("bare addresses are never reachable: give the host a name, in /etc/hosts if need be".into())
        }
        Err(error) => Err(format!("not a host name: {error}")),
    }
}

const DEFAULT_PORTS: [u16; 2] = [443, 80];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_ports_match_as_written() {
        let mut hosts = HostList::default();
        ["https://CDN.example.com/", "*.example.org", "db.internal:5432"]
            .iter()
            .for_each(|it| hosts.add(it).unwrap());
        for (name, port, is_admitted) in [
            ("cdn.example.com", 80, true),
            ("cdn.example.com", 22, false),
            ("a.b.example.org", 443, true),
            ("example.org", 443, false),
            ("notexample.org", 443, false),
            ("db.internal", 5432, true),
            ("db.internal", 443, false),
        ] {
            assert_eq!(hosts.find(name, port).is_some(), is_admitted, "{name}:{port}");
        }
        for typed in
            ["*", "*:443", "*.com", "a*.example.com", "10.0.0.1", "[::1]", "a.test/x", "a.test:0", ""]
        {
            assert!(hosts.add(typed).is_err(), "{typed}");
        }
    }
}
