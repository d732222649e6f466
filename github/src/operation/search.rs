//! Confines a search to `repos` before it is sent, so that not even a count comes from elsewhere.
//!
//! GitHub has two syntaxes: the older joins several `repo:` terms with OR, the advanced one with AND.
//! What is sent stays inside `repos` under either.

use sandbox_policies::call::{Place, Reason, Refusal};
use sandbox_policies::{InForce, Repository};

/// The query to send, and every place that it names. The judge must find each within `repos`.
pub(crate) fn constrain(
    policy: &InForce,
    query: &str,
    is_advanced: bool,
) -> Result<(String, Vec<Place>), Refusal> {
    let mut bounds = policy.agents().map(|agent| agent.readable.patterns());
    let Some(patterns) =
        bounds.find(|patterns| !patterns.is_empty() && !patterns.iter().any(|it| it == "*/*"))
    else {
        return Ok((query.to_owned(), Vec::new()));
    };
    if query.len() > LONGEST_QUERY {
        return Err(Refusal::new(
            Reason::TooLarge,
            format!("The search is longer than {LONGEST_QUERY} bytes."),
        ));
    }
    if query.contains(|c: char| c.is_control() || c.is_whitespace() && c != ' ') {
        return Err(Refusal::malformed("Only plain spaces may part the words of a search."));
    }
    let terms = match top_level_terms(query) {
        Some(terms) => terms,
        None if query
            .split(|c: char| !c.is_ascii_alphabetic())
            .any(|word| word.eq_ignore_ascii_case("or")) =>
        {
            let message =
                "In a search with OR, quotes and parentheses must pair up plainly. Leave out the odd ones.";
            return Err(Refusal::malformed(message));
        }
        // However GitHub pairs them, without an OR nothing escapes a scope that comes first.
        None => Vec::new(),
    };
    let has_or = terms.iter().any(|term| term.eq_ignore_ascii_case("or"));
    let mut places = named_places(query)?;
    let is_scope = |term: &str| QUALIFIERS.iter().any(|it| term.starts_with(it) && it != &"owner:");
    let is_negated =
        |index: usize| index > 0 && (terms[index - 1].eq_ignore_ascii_case("not") || terms[index - 1] == "-");
    if !has_or && (0..terms.len()).any(|index| is_scope(terms[index]) && !is_negated(index)) {
        return Ok((query.to_owned(), places));
    }
    if places.is_empty() {
        places = patterns.iter().filter_map(|pattern| expressible(pattern)).collect();
    }
    if places.is_empty() || places.len() > MOST_PLACES {
        let message =
            "This search would cross repositories. Name where to look, with repo:OWNER/NAME in the query.";
        return Err(Refusal::new(Reason::Repository, message));
    }
    let qualifier = |place: &Place| match place {
        Place::Repository(repository) => Some(format!("repo:{repository}")),
        Place::Owner(owner) => Some(format!("user:{owner}")),
        _ => None,
    };
    let scope = match &places.iter().filter_map(qualifier).collect::<Vec<_>>()[..] {
        several @ [_, _, ..] if is_advanced => format!("( {} )", several.join(" OR ")),
        all => all.join(" "),
    };
    // The scope comes first, where no dangling `NOT` can reach it.
    Ok((if has_or { format!("{scope} ( {query} )") } else { format!("{scope} {query}") }, places))
}

/// Search has no wildcard, so `acme/docs-*` has no term.
fn expressible(pattern: &str) -> Option<Place> {
    match pattern.strip_suffix("/*") {
        Some(owner) if !owner.contains('*') => Some(Place::Owner(owner.to_owned())),
        _ => Repository::parse(pattern).map(Place::Repository),
    }
}

/// Every place named by what could be a qualifier. Quotes are ignored, in case GitHub pairs them differently.
fn named_places(query: &str) -> Result<Vec<Place>, Refusal> {
    let query = query.to_ascii_lowercase();
    let mut places = Vec::new();
    for qualifier in QUALIFIERS {
        for (at, _) in query.match_indices(qualifier) {
            if query[..at].ends_with(|c: char| c == '-' || c.is_ascii_alphanumeric()) {
                continue;
            }
            let value = &query[at + qualifier.len()..];
            // As in "user: not found". It must be quoted whether or not GitHub knows escapes.
            let (quotes, escaped) =
                (query[..at].matches('"').count(), query[..at].matches(ESCAPED_QUOTE).count());
            if quotes % 2 == 1
                && escaped % 2 == 0
                && (value.starts_with(' ') || value == "\"" || value.starts_with("\" "))
            {
                continue;
            }
            let value = value.trim_start_matches('"');
            for name in value.split([' ', ')', '"']).next().unwrap_or_default().split(',') {
                let place = match qualifier {
                    "repo:" => Repository::parse(name).map(Place::Repository),
                    _ => Repository::new(name, "x").map(|_| Place::Owner(name.to_owned())),
                };
                let unclear = || {
                    Refusal::new(
                        Reason::Repository,
                        format!(
                            "In a search, {qualifier} must be followed by a plain name. To look for it as text, put it in quotes, with a space after it."
                        ),
                    )
                };
                places.push(place.ok_or_else(unclear)?);
            }
        }
    }
    Ok(places)
}

/// The words that stand outside every parenthesis and quotation, if those pair up in only one way.
fn top_level_terms(query: &str) -> Option<Vec<&str>> {
    let (mut terms, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0_usize, false);
    // A parenthesis in quotes must pair up too, in case GitHub does not see the quotes.
    let mut depth_ignoring_quotes = 0_usize;
    for (at, byte) in query.bytes().chain([b' ']).enumerate() {
        if !is_quoted && b" ()".contains(&byte) {
            terms.extend(Some(&query[start..at]).filter(|term| depth == 0 && !term.is_empty()));
            start = at + 1;
        }
        let step = isize::from(byte == b'(') - isize::from(byte == b')');
        depth_ignoring_quotes = depth_ignoring_quotes.checked_add_signed(step)?;
        depth = depth.checked_add_signed(if is_quoted { 0 } else { step })?;
        is_quoted ^= byte == b'"';
    }
    (!is_quoted && depth == 0 && !query.contains(ESCAPED_QUOTE)).then_some(terms)
}

const QUALIFIERS: [&str; 4] = ["repo:", "org:", "user:", "owner:"];
const ESCAPED_QUOTE: &str = "\\\"";
const LONGEST_QUERY: usize = 4096;
const MOST_PLACES: usize = 100;

#[cfg(test)]
mod tests {
    use sandbox_policies::Policy;

    use super::*;

    fn constrained(query: &str, is_advanced: bool) -> Result<(String, Vec<Place>), Refusal> {
        let text = "[agents.a]\nrepos = ['a/b', 'c/*', 'd/e-*']".to_owned();
        let policy = Policy::parse("p", text, &Default::default()).unwrap();
        constrain(&InForce::only(policy.agents["a"].clone()), query, is_advanced)
    }

    #[test]
    fn every_branch_of_a_query_is_scoped() {
        for (query, is_advanced, sent) in [
            ("crash", false, "repo:a/b user:c crash"),
            ("crash -repo:a/b", true, "( repo:a/b OR user:c ) crash -repo:a/b"),
            ("( x OR y ) repo:a/b", true, "( x OR y ) repo:a/b"),
            ("repo:a/b x OR y", true, "repo:a/b ( repo:a/b x OR y )"),
            ("(x)OR(y) repo:a/b", true, "repo:a/b ( (x)OR(y) repo:a/b )"),
            ("parse(", false, "repo:a/b user:c parse("),
            ("parse( repo:a/b", true, "repo:a/b parse( repo:a/b"),
            (r#""say \"hi\"""#, false, r#"repo:a/b user:c "say \"hi\"""#),
            (r#""user: not found" repo:a/b"#, false, r#""user: not found" repo:a/b"#),
            ("NOT repo:a/b", true, "repo:a/b NOT repo:a/b"),
            ("\"x repo:a/b \"", false, "repo:a/b \"x repo:a/b \""),
        ] {
            assert_eq!(constrained(query, is_advanced).unwrap().0, sent);
        }
    }

    #[test]
    fn each_named_place_goes_to_the_judge() {
        assert_eq!(constrained("repo:a/b,x/y (ORG:z) \"user:w\"", true).unwrap().1.len(), 4);
        for query in [
            "x ) OR ( y",
            "\"x OR y",
            "user: x",
            "repo:/a.*/",
            "user:@me",
            "x\\\" OR y\"",
            "\"(\" ) OR ( \")\"",
        ] {
            assert!(constrained(query, true).is_err(), "{query}");
        }
    }
}
