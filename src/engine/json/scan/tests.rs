use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::blocks::BLOCK;
use super::*;

/// Shifts `body` through every position of a block, inside each kind of value.
fn assert_scanners_agree(body: &[u8]) {
    let scanners = scanners();
    for opening in ["\"", "{", "[[["] {
        for offset in 0..=BLOCK {
            let text = [b"x", opening.as_bytes(), &b" ".repeat(offset), body].concat();
            let expected = scalar_value_end(&text, 1);
            for (name, scanner) in &scanners {
                assert_eq!(scanner(&text, 1), expected, "{name} on {}", text.escape_ascii());
            }
        }
    }
}

#[test]
fn the_oracle_follows_strings_escapes_and_nesting() {
    for value in [r#""""#, r#""a\"b""#, r#""a\\""#, "[]", r#"{"}":["]\"",{}]}"#] {
        let text = format!("{value}]\"}}");
        assert_eq!(scalar_value_end(text.as_bytes(), 0), Some(value.len()), "{value}");
    }
    for open in ["", "1", r#""a\""#, "[[]", r#"{"}"#] {
        assert_eq!(scalar_value_end(open.as_bytes(), 0), None, "{open}");
    }
}

#[test]
fn backslash_runs_of_any_length_cross_blocks() {
    for run in 0..=2 * BLOCK + 2 {
        assert_scanners_agree(&[b"\"", &b"\\".repeat(run)[..], b"\"]]]\"]]]"].concat());
        assert_scanners_agree(&[&b"\\".repeat(run)[..], b"\" \""].concat());
    }
}

#[test]
fn no_other_byte_is_taken_for_structure() {
    for byte in 0..=u8::MAX {
        assert_scanners_agree(&[byte, b']', b']', b']', b']', b'"']);
    }
}

#[test]
fn a_plain_string_is_printable_ascii_at_every_offset() {
    for (byte, offset) in (0..=u8::MAX).flat_map(|byte| (0..40).map(move |offset| (byte, offset))) {
        let content = [&b"a".repeat(offset)[..], &[byte]].concat();
        let text = [b"\"", &content[..], b"\"", &[b' '; 16]].concat();
        let expected = match byte {
            b'"' => Some(&content[..offset]),
            b'\\' | ..b' ' | 0x80.. => None,
            _ => Some(&content[..]),
        };
        assert_eq!(plain_string(&text, 0).map(str::as_bytes), expected);
    }
}

#[test]
fn a_start_that_opens_nothing_has_no_end() {
    for (name, scanner) in scanners() {
        for start in [0, 2, 3, usize::MAX] {
            assert_eq!(scanner(b"1 ]", start), None, "{name}");
        }
    }
}

#[test]
fn compacting_keeps_the_whitespace_in_strings_at_every_offset() {
    for offset in 0..=2 * BLOCK {
        let spaces = " ".repeat(offset);
        let value = serde_json::json!([spaces, {"a \\": ["\" é ", "\\\" ", 1]}, spaces]);
        let loose = format!(" {value:#}\r\n").replace('\n', &format!("\t\r\n{spaces}"));
        assert_eq!(crate::engine::json::compact(loose.into()), value.to_string());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn vector_scanners_equal_the_scalar_one_at_every_offset(
        body in prop::collection::vec(prop::sample::select(&b"\"\\\\{{[[}]a \xff"[..]), 0..200),
        closers in 0..80_usize,
    ) {
        assert_scanners_agree(&[body, b"]".repeat(closers)].concat());
    }
}
