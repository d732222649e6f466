//! `METHOD HOST TARGET`, and a body on the next line: the path that is judged is the one that is sent.

#![no_main]

use sandbox_fuzz::requests::assert_canonical;
use sandbox_github::base::path::Path;
use sandbox_policies::call::Body;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (line, body) = text.split_once('\n').unwrap_or((text, ""));
    let [method, host, target] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return };
    if let Ok(path) = Path::parse(target) {
        assert_eq!(Path::parse(&path.to_string()).ok().as_ref(), Some(&path));
        let mut parts = path.segments().iter().flat_map(|segment| segment.split('/'));
        assert!(parts.all(|part| part != "." && part != ".."));
    }
    assert_canonical(method, host, target, Body::Bytes(body.to_owned().into()));
});
