use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn noise(length: usize) -> String {
    "q7Rk2ZpL9wXe4TbN".chars().cycle().take(length).collect()
}

fn github_token() -> String {
    format!("ghp_{}", noise(36))
}

fn private_key(material: &str) -> String {
    format!("-----BEGIN {0}-----\n{1}\n{material}\n-----END {0}-----\n", "OPENSSH PRIVATE KEY", noise(70))
}

fn kinds(text: &str) -> Vec<&'static str> {
    Scanner::default().scan(text.as_bytes(), "it").iter().map(|finding| finding.kind).collect()
}

#[test]
fn each_kind_of_key_is_found_and_redacted() {
    for (kind, key) in [
        ("a GitHub token", github_token()),
        ("a GitHub token", format!("ghs_1234_{0}.{0}.{0}", noise(30))),
        ("a GitHub token", format!("github_pat_{}_{}", noise(22), noise(59))),
        ("an npm token", format!("npm_{}", noise(36))),
        ("a Slack token", format!("xoxb-{0}-{0}-{1}", 123456789012u64, noise(24))),
        ("a Slack webhook", format!("hooks.slack.com/services/T{0}/B{0}/{1}", "0A1B2C3D", noise(24))),
        ("a Stripe key", format!("sk_live_{}", noise(24))),
        ("an Anthropic key", format!("sk-ant-api03-{}AA", noise(93))),
        ("an OpenAI key", format!("sk-proj-{}", noise(120))),
        ("an OpenAI key", format!("sk-{}", noise(48))),
        ("a Google API key", format!("AIza{}", noise(35))),
        ("a Google client secret", format!("GOCSPX-{}", noise(28))),
        ("an AWS access key", format!("AKIA{}", noise(16).to_uppercase())),
        ("an AWS secret key", format!("aws_secret_access_key = {}", noise(40))),
        ("a private key", private_key("")),
    ] {
        for text in [key.clone(), format!("key=\"{key}\";"), format!(r"one\n{key}"), format!("a%20{key}")] {
            assert_eq!(kinds(&text), [kind], "{text}");
            assert!(!Scanner::default().redact(&text).to_lowercase().contains("q7rk"), "{text}");
        }
    }
}

#[test]
fn text_about_keys_is_no_key() {
    for text in [
        format!("ghp_{}", "x".repeat(36)),
        format!("AKIA{}EXAMPLE", "IOSFODNN7"),
        format!("task-{}", noise(48)),
        format!("{}AIza{}", noise(8), noise(35)),
        "npm_config_registry xoxb-your-token-goes-here-in-full sk_live_...".to_owned(),
        format!("if line == \"-----BEGIN {}-----\" {{ read(lines) }}", "PRIVATE KEY"),
        format!("-----BEGIN CERTIFICATE-----\n{}\n", noise(64)),
    ] {
        assert!(kinds(&text).is_empty(), "{text}");
    }
}

#[test]
fn a_key_is_found_once_wherever_the_windows_part() {
    for lines in (scan::WINDOW - shapes::REACH - 50..).take(60).chain((scan::WINDOW - 50..).take(60)) {
        let text = format!("{}{} {}", "\n".repeat(lines), github_token(), ".".repeat(9000));
        let found = Scanner::default().scan_reader(text.as_bytes(), "a.txt").unwrap();
        assert_eq!(
            found.iter().map(|it| &it.place).collect::<Vec<_>>(),
            [&format!("a.txt, line {}", lines + 1)]
        );
    }
}

#[test]
fn a_run_of_prefixes_takes_linear_time() {
    let start = std::time::Instant::now();
    for prefix in ["xoxb-", "ghs_", "sk-ant-xxxxxxxx-"] {
        kinds(&prefix.repeat(200_000));
    }
    assert!(start.elapsed().as_secs() < 15);
}

#[test]
fn a_key_is_found_in_utf16() {
    let text: Vec<u8> =
        format!("\u{feff}{}", github_token()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Scanner::default().scan(&text, "it").len(), 1);
}

#[test]
fn an_edit_may_keep_a_key_but_not_add_one() {
    let (scanner, old) = (Scanner::default(), private_key("first"));
    let edit = |new: String| scanner.scan_edit(new.as_bytes(), old.as_bytes(), "it").len();
    assert_eq!(edit(format!("# note\n{}", old.replace('\n', "\r\n"))), 0);
    assert_eq!(edit(private_key("second")), 1);
}

#[test]
fn a_real_credential_is_never_excused_and_shows_through_base64() {
    let (scanner, credential) = (Scanner::default(), noise(20));
    scanner.add_credential(&credential);
    assert!(scanner.scan_edit(credential.as_bytes(), credential.as_bytes(), "it")[0].is_real_credential);
    for lead in ["", "a", "ab"] {
        let encoded = BASE64_STANDARD.encode(format!("{lead}{credential}!"));
        assert!(scanner.scan(encoded.as_bytes(), "it")[0].is_real_credential);
    }
    let reply = format!("{credential} {}", github_token().replace('q', "r"));
    assert_eq!(scanner.without_credentials(reply.clone().into()), reply.replace(&credential, "[redacted]"));
}
