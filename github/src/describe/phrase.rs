//! A write's effect in one line.

use sandbox_common::text::shorten;
use sandbox_policies::Operation;
use sandbox_policies::call::Action;

/// The phrase of the narrowest of `actions` that has one, else the first one's name and `place`.
pub fn title(actions: &[Action], place: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let narrower = actions.iter().filter(|action| action.part_of.is_some());
    let mut operations = narrower.chain(actions.first()).filter_map(|action| action.operation);
    operations.find_map(|operation| fill(template(operation)?, &value)).unwrap_or_else(|| {
        let name = actions.first().and_then(|action| action.operation).map_or("write", Operation::name);
        format!("{name} on {place}")
    })
}

fn template(operation: Operation) -> Option<&'static str> {
    phrases().find_map(|(name, template)| (name == operation.name()).then_some(template))
}

fn phrases() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("phrases.tsv").lines().filter_map(|line| line.split_once('\t'))
}

fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut pieces = template.split(['{', '}']);
    let mut line = pieces.next()?.to_owned();
    while let (Some(name), Some(text)) = (pieces.next(), pieces.next()) {
        line.push_str(&shorten(&value(name)?, LONGEST_VALUE));
        line.push_str(text);
    }
    Some(line)
}

const LONGEST_VALUE: usize = 200;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_phrase_belongs_to_a_write() {
        for (name, _) in phrases() {
            assert!(Operation::all().any(|it| it.name() == name && it.is_write()), "{name}");
        }
    }

    #[test]
    fn a_value_is_never_read_as_a_template() {
        let value = |name: &str| (name == "title").then(|| "{repository}".to_owned());
        assert_eq!(fill("Open {title}!", value).as_deref(), Some("Open {repository}!"));
        assert_eq!(fill("Open {issue}", value), None);
    }
}
