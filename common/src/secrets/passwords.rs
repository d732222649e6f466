//! Passwords have no shape, so in a command or a task they are known by what stands before them.

use std::ops::Range;

use super::{Found, Scanner, blank};

impl Scanner {
    /// What a person typed, with a mark in place of each secret and each password.
    pub fn redact_typed(&self, text: &str) -> String {
        let password = |range| Found { kind: "a password", range, is_real_credential: false };
        let mut found = self.patterns.find(text.as_bytes());
        found.extend(after_names(text).into_iter().chain(in_addresses(text)).map(password));
        found.sort_by_key(|found| found.range.start);
        blank(text.as_bytes(), &found)
            .map_or_else(|| text.into(), |bytes| String::from_utf8_lossy(&bytes).into())
    }

    /// The same for a command, in which a flag and its password may be two words.
    pub fn redact_command(&self, words: &[String]) -> Vec<String> {
        self.redact_typed(&words.join("\0")).split('\0').map(str::to_owned).collect()
    }
}

/// Whether a variable, a flag, a header or a parameter of this name is likely to hold a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret = |word: &str| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    name.split(|character: char| !character.is_ascii_alphabetic()).any(is_secret)
}

/// The password in `postgres://user:PASSWORD@host`, and a key that stands there alone.
fn in_addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, _)| {
        let start = at + 3;
        let address = text[start..].split(|it: char| is_blank(it) || it == '"').next()?;
        // People leave `@` and `/` in a password unescaped.
        let user = &address[..address.rfind('@')?];
        match user.split_once(':') {
            Some((name, _)) if name.contains('/') => None,
            Some((_, rest)) if rest.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok()) => {
                None
            }
            Some((name, _)) => Some(start + name.len() + 1..start + user.len()),
            None => (user.len() >= 16 && !user.contains('/')).then_some(start..start + user.len()),
        }
    })
}

/// The values in `--password X`, `DB_PASS=X`, `"token": "X"`, `-u user:X`, "the password is X" and their like.
fn after_names(text: &str) -> Vec<Range<usize>> {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    let (mut found, mut at, mut short_flag) = (Vec::new(), 0, None);
    while let Some(skipped) = text[at..].find(is_in_name) {
        let start = at + skipped;
        at = text[start..].find(|it| !is_in_name(it)).map_or(text.len(), |length| start + length);
        let (name, rest) = (&text[start..at], text[at..].trim_start_matches(['"', '\'', '\\']));
        let lowercase = name.to_ascii_lowercase();
        // In `--password=two words`, the value is all the rest of one argument.
        let is_argument = name.starts_with('-') && text[..start].ends_with('\0');
        let secret = match rest.trim_start_matches(' ').strip_prefix(['=', ':']) {
            _ if short_flag.take_if(|flag| name.starts_with(*flag)).is_some() => {
                value(text, &text[start + 2..], is_argument)
            }
            _ if matches!(name, "-u" | "--user" | "--proxy-user") => {
                value(text, rest.trim_start_matches('='), is_argument)
                    .and_then(|pair| Some(pair.start + text[pair.clone()].find(':')? + 1..pair.end))
            }
            Some(assigned) if is_credential_name(name) => value(text, without_scheme(assigned), is_argument),
            None if name.starts_with('-') && is_credential_name(name) || name == "Bearer" => {
                value(text, rest, false).filter(|next| !text[next.clone()].starts_with("--"))
            }
            None if PROSE.contains(&lowercase.as_str()) && rest.starts_with(' ') => {
                match rest.strip_prefix(" is ") {
                    Some(rest) => value(text, rest, false),
                    // "The password page" gives nothing away.
                    None => value(text, rest, false).filter(|next| {
                        let word = text[next.clone()].trim_end_matches(['.', ',', ':', '?', '!', ')']);
                        !text[..next.start].ends_with(' ') || !word.chars().all(char::is_lowercase)
                    }),
                }
            }
            _ => None,
        };
        short_flag = SHORT_FLAGS.iter().find(|(program, _)| *program == name).map(|it| it.1).or(short_flag);
        // `$NAME` is not the password yet.
        let is_variable = |value: &str| {
            let name = value.strip_prefix('$').unwrap_or("?").trim_matches(['{', '}']);
            name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        };
        if let Some(secret) = secret.filter(|it| !it.is_empty() && !is_variable(&text[it.clone()])) {
            at = at.max(secret.end);
            found.push(secret);
        }
    }
    found
}

/// The first value in `rest`, which is an end of `text`: a whole argument, a quotation, or a word.
fn value(text: &str, rest: &str, is_argument: bool) -> Option<Range<usize>> {
    let rest = rest.trim_start_matches([' ', '\t', '\\']);
    let (rest, length) = match rest.chars().next()? {
        '\0' => (&rest[1..], rest[1..].find('\0')),
        _ if is_argument => (rest, rest.find('\0')),
        quote @ ('"' | '\'' | '`') => (&rest[1..], rest[1..].find([quote, '\0'])),
        _ => (rest, rest.find(|it| is_blank(it) || it == '"')),
    };
    let start = text.len() - rest.len();
    Some(start..start + length.unwrap_or(rest.len()))
}

fn without_scheme(header: &str) -> &str {
    let split = header.trim_start_matches(' ').split_once(' ');
    split
        .filter(|(scheme, _)| SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(scheme)))
        .map_or(header, |it| it.1)
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\0'
}

const SECRET_WORDS: &[&str] = &[
    "KEY",
    "KEYS",
    "PAT",
    "PASS",
    "PW",
    "AUTH",
    "AUTHORIZATION",
    "JWT",
    "DSN",
    "COOKIE",
    "WEBHOOK",
    "BEARER",
];
const SECRET_ENDINGS: &[&str] = &[
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "CREDS",
    "APIKEY",
    "ACCESSKEY",
    "PRIVATEKEY",
];
const PROSE: [&str; 3] = ["password", "passphrase", "passcode"];
const SCHEMES: [&str; 3] = ["Bearer", "Basic", "token"];
/// The programs and subcommands that take a password after one letter.
const SHORT_FLAGS: [(&str, &str); 7] = [
    ("mysql", "-p"),
    ("mysqldump", "-p"),
    ("mariadb", "-p"),
    ("mongosh", "-p"),
    ("sshpass", "-p"),
    ("login", "-p"),
    ("redis-cli", "-a"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_goes_and_the_rest_stays() {
        for text in [
            "psql --password X9 -h db",
            "tool --db-password='X9' run",
            "PGPASSWORD=X9 psql",
            "postgres://app:X9@db/app and redis://:X9@cache",
            r#"curl -u me:X9 -H "Authorization: Bearer X9" -d '{"api_key": "X9"}' 'a.test?token=X9"#,
            "mysql -pX9 app; docker login -p X9 && mkdir -p a",
            "Log in with the password X9 first. The Passphrase is X9",
            "Mend the password page, http://a.test:80/@b and ssh://git@a.test",
            "tool --max-tokens 5 --no-auth --fast --token \"$MY_TOKEN\"",
        ] {
            assert_eq!(Scanner::default().redact_typed(text), text.replace("X9", "[redacted]"));
        }
        assert_eq!(Scanner::default().redact_typed("a://u:p@/ss@h"), "a://u:[redacted]@h");
    }

    #[test]
    fn an_argument_goes_whole() {
        let words = ["tool", "--password", "a b", "--token=c d", "-p", "fix it", ""].map(str::to_owned);
        let expected = ["tool", "--password", "[redacted]", "--token=[redacted]", "-p", "fix it", ""];
        assert_eq!(Scanner::default().redact_command(&words), expected);
    }
}
