use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{Event, Options, Parser};

use super::*;

#[test]
fn what_the_page_hides_is_removed() {
    for (text, shown) in [
        ("a <!-- x --> b", "a  b"),
        ("<!-- x\n\n`y` -->\nb", "\nb"),
        ("a\n\n<!-- never closed\n\nb", "a\n\n"),
        ("<div>\n<!-- x\n\ny\n\n<!-- z -->\nb", "<div>\n\nb"),
        ("`a\n\n<!-- x -->`", "`a\n\n`"),
        ("`\u{200b}`<!-- x -->``", "````"),
        ("a\u{200b}\u{202e}\u{e0041}\u{feff}&#xE0041;b", "ab"),
        ("a\n\n[//]: # (x y)\n\nb", "a\n\n\n\nb"),
        ("[x]: <> \"x\ny\"\r\nb", "\r\nb"),
        ("- a\n\n  [//]: # (x)\n- b\n\n> [y]: # (x)", "- a\n\n  \n- b\n\n> "),
        ("[a]\n\n[a]: /b 'x'\n[a]: /c 'x'", "[a]\n\n[a]: /b\n"),
        ("[a][x y]\n\n[x y]: /b", "[a][]\n\n[]: /b"),
        ("a <?x y?> <!X y> <![CDATA[x]]> b", "a    b"),
        ("<?php x\n\ny ?>\nb", "\nb"),
        ("![x *y* [z](/z)](/a.png \"x\")", "![](/a.png)"),
        ("![x]\n\n[x]: /a.png", "![]\n\n[]: /a.png"),
        ("[a](/b 'x') [c](<x y>) [](/x) [![x](/d)](/e (x))", "[a](/b) [c]()  [![](/d)](/e)"),
        ("<img alt=\"x > y\" src=\"/a.png\" title=x width=5>", "<img src=\"/a.png\" width=5>"),
        ("a <b x y>c</b> <x-x-x-x-x-x-x-x-x-x>", "a <b>c</b> "),
        ("<div></div x><p title=\"x\n\ny", "<div></div><p"),
        ("```rust x y\ncode\n```", "```rust\ncode\n```"),
        ("~~~<!-- x -->\ncode\n~~~", "~~~\ncode\n~~~"),
        ("| a |\n|---|\n| b | x |\n| c |", "| a |\n|---|\n| b |\n| c |"),
        ("a[^1]\n\n[^1]: b\n\n[^2]: x[^2]\n\n[^1]: x", "a[^1]\n\n[^1]: b\n\n\n\n"),
    ] {
        assert_eq!(strip(text, Format::Markdown), shown, "{text}");
    }
    assert_eq!(strip("<p><img alt='x' src=/a>*b*</p>", Format::Html), "<p><img src=/a>*b*</p>");
}

#[test]
fn what_the_page_shows_stays() {
    for text in [
        "`<!-- x -->` and `[a](/b 'c')`",
        "```html\n<!-- x -->\n[//]: # (x)\n```",
        "    <!-- x -->",
        "a <!-- b\n\nc --> d",
        "a\n[//]: # (it continues the paragraph)",
        "- [ ] \\[a\\] <https://example.com> [b](https://example.com/(c)) [d][1]\n\n[1]: https://example.com",
        "Vec<String>, a < b, x[0] &amp; <details open><summary>More</summary>text</details><br/>",
        "| a | b |\n|---|---|\n| `c` | d \\| e |\n| f |\n\ng | h",
        "> <div\n> align=center>a</div>",
        "👩\u{200d}💻 می\u{200c}خواهم",
    ] {
        assert_eq!(strip(text, Format::Markdown), text);
    }
    assert_eq!(strip("Fix <!-- in --> [a](b 'c')\u{200b}", Format::Plain), "Fix <!-- in --> [a](b 'c')");
}

#[test]
fn images_are_found_however_they_are_written() {
    for text in [
        "![](//a.test/x)",
        "![a][b]\n\n[B]: //a.test/x",
        "![](&#47;/a.test/x)",
        "a <IMG\nSRC='//a.test/x'>",
        "<picture><source srcset=\"/b 1x,//a.test/x 2x\"></picture>",
        "> <video poster=&#x2f;/a.test/x>",
        "| a |\n|---|\n| ![](//a.test/x) |",
    ] {
        assert!(images(text).iter().any(|address| address == "//a.test/x"), "{text}");
    }
    assert_eq!(images("[a](//a.test/x) `![](//a.test/x)` <a href=//a.test/x>"), [""; 0]);
}

#[test]
fn hidden_text_returns_to_its_place() {
    let original = "Intro\n<!-- start -->\nTable\n<!-- end -->\nOutro<!-- id -->";
    assert_eq!(restore(original, "New intro\n\nTable\n\nOutro"), original.replace("Intro", "New intro"));
    assert_eq!(
        restore(original, "Top\nIntro\n\nTable\n\nEnd"),
        format!("Top\n{}", original.replace("Outro", "End"))
    );
    assert_eq!(restore("<!-- id -->Old", "<!-- id -->New"), "<!-- id -->New");

    let original = "One\n\n![chart](/a.png 'Sales')\n\n[//]: # (id)\n\nTwo";
    let edited = strip(original, Format::Markdown).replace("One", "1").replace("Two", "2");
    assert_eq!(restore(original, &edited), original.replace("One", "1").replace("Two", "2"));
    assert_eq!(restore("See ![chart](/a.png)<!-- id -->", "Gone"), "Gone<!-- id -->");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn restoring_keeps_every_comment_and_the_edit(original in "(<!--m-->|[aé\n]|\u{200b}){0,12}", edited in "[aéb\n]{0,12}") {
        let restored = restore(&original, &edited);
        prop_assert_eq!(restored.matches("<!--m-->").count(), original.matches("<!--m-->").count());
        prop_assert_eq!(strip(&restored, Format::Markdown), edited.as_str());
    }

    /// The words are too long to pass for names, and stand apart, so none can be an address.
    #[test]
    fn a_word_stays_just_if_the_parser_shows_it(
        text in r#"( éWORDéWORDéWORDé |\n|\n\n|\r\n|> |- |\[|\]|!\[|\]\(/a |\]: /a |\)|"|`|```|\||\n\|-\|\n|\\|\*|\[a\]){0,16}"#,
    ) {
        let (mut shown, mut depth) = (String::new(), 0);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(pulldown_cmark::Tag::Image { .. }) => depth += 1,
                Event::End(pulldown_cmark::TagEnd::Image) => depth -= 1,
                Event::Text(part) | Event::Code(part) if depth == 0 => shown += &part,
                _ => {}
            }
        }
        let words = |text: &str| text.matches("éWORDéWORDéWORDé").count();
        prop_assert_eq!(words(&strip(&text, Format::Markdown)), words(&shown));
    }

    #[test]
    fn no_markup_breaks_it(
        original in r#"(é|\n|\r|\t| |> |<|>|</|<a |<!--|-->|<\?|=|"|\[|\]|!\[|\]\(|\]:|\[\^|\)|`|\||\\|&|\x00){0,24}"#,
        edited in "[é\n<>]{0,6}",
    ) {
        let shown = strip(&original, Format::Markdown);
        prop_assert_eq!(restore(&original, &shown), original.as_str());
        prop_assert!(restore(&original, &edited).len() >= edited.len() || shown == edited);
    }
}
