use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;

use super::error::Error;
use super::value::MAX_DEPTH;
use super::*;

fn stream(text: impl AsRef<[u8]>) -> Stream {
    Stream::parse("in", text.as_ref()).unwrap()
}

fn as_json(text: impl AsRef<[u8]>) -> Vec<String> {
    stream(text).documents.iter().map(|document| document.value.to_json()).collect()
}

fn error(text: impl AsRef<[u8]>) -> String {
    Stream::parse("in", text.as_ref()).unwrap_err().to_string()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The end-to-end tests hold kubectl itself to the same table.
#[test]
fn yaml_means_what_it_means_to_kubectl() {
    let table =
        Stream::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/yaml-dialect.json"))
            .unwrap();
    for case in table.documents[0].value.objects() {
        let yaml = case["yaml"].as_str().unwrap();
        assert_eq!(as_json(yaml), [case["json"].as_str().unwrap()], "{yaml:?}");
    }
}

#[test]
fn numbers_keep_their_digits_and_keys_their_order() {
    let json =
        r#"{"z":123456789012345678901234567890,"a":[1.50,-0,1E+400,0.10000000000000000001]}"#;
    assert_eq!(as_json(json), [json]);
    assert_eq!(
        as_json("z: 123456789012345678901234567890\na: +.100_000_000_000_000_000_01"),
        [r#"{"z":123456789012345678901234567890,"a":0.10000000000000000001}"#]
    );
}

#[test]
fn json_escapes_are_read_as_go_reads_them() {
    assert_eq!(
        as_json(r#"["\ud83d\ude00\/\u003c", "\ud83d\u0041\ude00"]"#),
        ["[\"😀/<\",\"\u{fffd}A\u{fffd}\"]"]
    );
}

#[test]
fn every_encoding_gives_the_same_document() {
    let text = "a: é😀\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    for bytes in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        gzip(&utf16(&marked, u16::to_le_bytes)),
        [gzip(b"a: "), gzip("é😀\r\n".as_bytes())].concat(),
    ] {
        assert_eq!(stream(&bytes).text, text);
    }
}

#[test]
fn documents_know_their_place() {
    let input = stream(
        "%YAML 1.1\n---\n# head\na: 1 # tail\n--- # empty\n---\nnull\n---\n{\"b\":2} {\"c\":3}\n--- {d: 4}\n",
    );
    let places: Vec<_> = input
        .documents
        .iter()
        .map(|document| (document.line, document.format, input.source(document)))
        .collect();
    assert_eq!(
        places,
        [
            (4, Format::Yaml, "a: 1 # tail\n"),
            (9, Format::Json, "{\"b\":2}"),
            (9, Format::Json, "{\"c\":3}"),
            (10, Format::Yaml, "{d: 4}\n")
        ]
    );
}

#[test]
fn a_rendered_document_fits_its_place() {
    let value = Value::from(serde_json::json!({"p": [1], "q": 2}));
    for (before, after) in [
        ("# one\r\na: 1\r\n---\r\nb:   2", "# one\r\np:\r\n- 1\r\nq: 2\r\n---\r\nb:   2"),
        ("--- {a: 1}\n", "--- \np:\n- 1\nq: 2\n"),
        ("{\"a\": 1}\n{ }\n", "{\"p\":[1],\"q\":2}\n{ }\n"),
        ("{\n\t\"a\": 1\n}\n", "{\n\t\"p\": [\n\t\t1\n\t],\n\t\"q\": 2\n}\n"),
    ] {
        let input = stream(before);
        assert_eq!(input.splice([(0, input.render(&input.documents[0], &value))]), after);
    }
}

#[test]
fn a_cut_takes_only_the_lines_of_its_fields() {
    for (before, after) in [
        (
            "a: 0644 # mode\nx:\n- [1,\n  2]\n- k: |\n    text\n\n# about b\nb: 'on'\n",
            "a: 0644 # mode\n\n# about b\nb: 'on'\n",
        ),
        ("l:\r\n- x: 1\r\n  z:\r\n  a: yes\r\n  w: {}\r\n", "l:\r\n- a: yes\r\n"),
        ("m:\n    x: 1\n    z: 2\nl:\n  - x: 1\nb: no", "m: {}\nl:\n  - {}\nb: no"),
        ("a: &a {p: 1}\nb:\n  <<: *a\n  x: *a\nz: 1", "a: &a {p: 1}\nb:\n  <<: *a"),
        ("a: {w: 1, p: 010, x: 2} # flow\n", "a: {p: 010} # flow\n"),
        ("x: 1\non: {y: 1, n: 2}\n", "on: {n: 2}\n"),
        // The anchor is still in use, so this one is written anew.
        ("x: &x [1]\na: *x\n", "a:\n- 1\n"),
    ] {
        let input = stream(before);
        let kept = |_: &Value, _: &str| Ok::<_, Error>(as_json(after).concat());
        assert_eq!(input.trim(&input.documents[0], kept).unwrap(), after);
    }
}

#[test]
fn a_new_value_keeps_the_anchor_and_the_tag_of_the_old() {
    let input = stream("é: &a !!str old # note\nb: &b [1]\n");
    let after = "é: &a !!str new # note\nb: &b [1, 2]\n";
    let edited = input.edit(&input.documents[0], &stream(after).documents[0].value);
    assert_eq!(edited.as_deref(), Some(after));
}

#[test]
fn a_list_is_cut_into_items_only_where_each_reads_alone() {
    let cut = |text: &'static str| -> Vec<&str> {
        let pieces = split::pieces(text).flat_map(|piece| list::open(text, piece));
        pieces.map(|piece| &text[piece.span]).collect()
    };
    assert_eq!(
        cut("items:\n- a: |+\n    - x\n\n# note\n-\n  b: 'x\n- y'\nkind: List\n"),
        ["- a: |+\n    - x\n\n# note\n", "-\n  b: 'x\n- y'\n"]
    );
    assert_eq!(cut("items:\r\n  - a: 1\r\n  - b: 2"), ["  - a: 1\r\n", "  - b: 2"]);
    assert_eq!(cut("items:\n- a: 1\nitems:\n- b: 2\n"), ["- b: 2\n"]);
    assert_eq!(cut(r#"{"items": [{"a":1}, {}], "kind": "PodList"}"#), [r#"{"a":1}"#, "{}"]);
    assert_eq!(cut(r#"[{"a":1}, {}]"#), [r#"{"a":1}"#, "{}"]);
    for whole in [
        "items:\n- a: &a 1\n- b: *a\n",
        "items:\n- a: 1\n- null\n",
        "items:\n- a: 1\nkind: Catalog\n",
        "items:\n- a: 1\nitems: 2\n",
        "items:\n- a: 1\nkind: [\n",
        "spec:\n  items:\n  - a: 1\n",
        "a: items\nb:\n- c: 1\n",
        r#"{"items": [{}, null]}"#,
        r#"{"items": [{}], "kind": "AllowList", "metadata": {"name": "a"}}"#,
    ] {
        assert_eq!(cut(whole), [whole]);
    }
}

#[test]
fn a_list_is_not_read_past_the_limit_on_nesting() {
    for (levels, pieces) in [(MAX_DEPTH - 3, 2), (MAX_DEPTH - 2, 1)] {
        let list = format!("items:\n- a: {}{}\n- b: 1\n", "[".repeat(levels), "]".repeat(levels));
        assert_eq!(Stream::parse("in", list.as_bytes()).is_ok(), pieces == 2);
        assert_eq!(split::pieces(&list).flat_map(|it| list::open(&list, it)).count(), pieces);
    }
}

#[test]
fn each_object_of_a_json_list_is_trimmed_in_place() {
    let list = r#"{ "items": 0, "items" : [ {"a":1} ,{"items":[{ }], "kind":"List"}, [] ], "kind": "List" }"#;
    let input = stream(list);
    let marked =
        input.trim(&input.documents[0], |_, json| Ok::<_, Error>(format!("<{json}>"))).unwrap();
    assert_eq!(marked, list.replace(r#"{"a":1}"#, r#"<{"a":1}>"#).replace("{ }", "<{ }>"));
}

#[test]
fn lists_stand_for_their_items() {
    let count = |text: &str| stream(text).documents[0].value.objects().len();
    assert_eq!(count("{kind: List, items: [{kind: A}, {kind: PodList, items: [{}, {}]}]}"), 3);
    assert_eq!(count("[{kind: A}, {kind: B}]"), 2);
    assert_eq!(count("{kind: AllowList, metadata: {name: a}, items: [{}, {}]}"), 1);
}

#[test]
fn errors_give_name_line_and_cause() {
    for (text, message) in [
        (&b"{\n\"a\": 1\n\"b\": 2\n}"[..], "in:3: invalid JSON: expected `,` or `}`"),
        (b"{}\n{\"a\": [1,", "in:2: invalid JSON: EOF while parsing a value"),
        (b"{\n// note\n\"a\": 1}", "in:2: invalid JSON: JSON has no comments"),
        (b"a: 1\n---\nb: 1\n c: 2\n", "in:4: invalid YAML: "),
        (b"a: 1\nb: caf\xe9\n", "in:2: not valid UTF-8"),
        (b"\xff\xfea\0\n\0b", "in:2: not valid UTF-16"),
        (b"a\0:\0 \x001\0", "in:1: holds a NUL byte"),
        (b"a: &a [*a]", "in:1: an anchor holds an alias of itself"),
        (b"a: &a 1\n---\nb: *a", "in:3: invalid YAML: "),
        (b"a: 1\nb: .inf", "in:2: JSON has no infinity"),
        (b"a: {{ .Values.a }}", "in:1: a key is a mapping"),
        (b"~: 1", "in:1: a key is empty or null"),
        (b"<<: 1", "in:1: `<<` takes a mapping"),
        (b"a: !!int x", "in:1: a value does not have the type"),
        (b"a: 1\n...\nb: 2\n", "in:3: kubectl would ignore what follows"),
        (b"  a: 1\nb: 2\n", "in:2: kubectl would ignore what follows"),
        (b"a:\n\tb: 1\n", "in:2: invalid YAML: a tab; indent with spaces"),
        (b"a: 1\nb: \"it\\'s\"", "in:2: invalid YAML: in double quotes, write `'` without"),
        (b"a: {b:[1]}", "in:1: invalid YAML: inside `[]` or `{}`, put a space after"),
        (b"a: 1\nb: \x1b\n", "in:2: invalid YAML: control characters are not allowed"),
        (
            b"a: 'x\nb: 1\nc: 2\n",
            "in:3: invalid YAML: found unexpected end of stream \
             while scanning a quoted scalar that starts on line 1",
        ),
        (b"// note\n{\"a\":1}", "in:1: invalid JSON: JSON has no comments"),
        (b"```yaml\na: 1\n```\n", "in:1: invalid YAML: a Markdown code fence"),
        (b"a: @b", "in:1: invalid YAML: put a value that starts with ` or @ in quotes"),
        ("a:\u{a0}1\nb: 2\n".as_bytes(), "in:1: invalid YAML: a no-break space"),
        ("a: 1\nb:\u{a0}2\nc: 3\n".as_bytes(), "in:2: invalid YAML: a no-break space"),
        (&gzip(b"a: 1")[..15], "in: cannot unpack gzip data"),
    ] {
        assert!(error(text).starts_with(message), "{} is not {message}", error(text));
    }
}

#[test]
fn nesting_is_limited() {
    let nested =
        |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    for (open, close) in [("{\"a\":", "}"), ("{a: ", "}"), ("- ", "")] {
        let deepest = &stream(nested(open, close, MAX_DEPTH)).documents[0].value;
        assert_eq!(as_json(deepest.to_yaml()), [deepest.to_json()]);
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert_eq!(
                error(nested(open, close, depth)),
                "in:1: nested more than 1000 levels deep"
            );
        }
    }
    let through_alias =
        format!("a: &a {}\nb: {}", nested("[", "]", 600), nested("[", "]", 600).replace('1', "*a"));
    assert_eq!(error(through_alias), "in:2: nested more than 1000 levels deep");
}

#[test]
fn expansion_is_limited() {
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    assert_eq!(
        error(format!("a0: &a0 ha\n{laughs}")),
        "in:7: aliases expand past the limit of 64 MiB"
    );

    let read = |bytes: &[u8]| {
        text::read(bytes, 1 << 20).map(|text| text.len()).map_err(|error| error.cause)
    };
    let spaces = vec![b' '; (1 << 20) + 1];
    assert_eq!(read(&gzip(&spaces[1..])), Ok(1 << 20));
    assert_eq!(
        read(&gzip(&spaces)).unwrap_err(),
        "cannot unpack gzip data: larger than the limit of 1 MiB"
    );
    assert_eq!(read(&spaces).unwrap_err(), "larger than the limit of 1 MiB");
}

#[test]
fn strings_that_look_like_something_else_are_quoted() {
    for text in [
        "on",
        "y",
        "1e3",
        "0644",
        "1_000",
        "",
        "null",
        "1:30",
        "2024-01-02",
        "<<",
        "---",
        ".inf",
        "1e400",
        "a: b",
    ] {
        assert_eq!(
            Value::object([(text, text.into())]).to_yaml(),
            format!("\"{text}\": \"{text}\"\n")
        );
    }
    for text in ["--port=1", "500m", "10.0.0.1", "nginx:1.27", ".", "k:{\"name\":\"a\"}"] {
        assert_eq!(Value::object([(text, text.into())]).to_yaml(), format!("{text}: {text}\n"));
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => "[-?:,#&*!|>'\"%<=~ \t\n\r\\\\{}\\[\\]aeny01._\u{85}\u{a0}\u{2028}\u{feff}]{0,6}",
        4 => "[a \n#]{0,8}",
        2 => any::<String>(),
        1 => "k{990,1100}",
    ]
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<u64>().prop_map(Value::from),
        8 => awkward_text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            prop::collection::vec((awkward_text(), inner), 0..4)
                .prop_map(|fields| Value::Object(fields.into_iter().collect())),
        ]
    })
}

proptest! {
    #[test]
    fn what_is_written_reads_back(key in awkward_text(), value in any_value()) {
        let value = Value::object([(key.as_str(), value)]);
        for text in [value.to_yaml(), value.to_json(), value.to_json_like("{\n  ")] {
            prop_assert_eq!(as_json(&text), [value.to_json()], "{}", text);
        }
    }

    #[test]
    fn a_list_means_the_same_in_parts(pieces in prop::collection::vec(awkward_text(), 0..6)) {
        let list = format!("items:\n- a: 1\n{}", pieces.concat());
        let items = split::pieces(&list).flat_map(|piece| list::open(&list, piece));
        let objects = |documents: Vec<Document>| -> Vec<Value> {
            documents.iter().flat_map(|document| document.value.objects()).cloned().collect()
        };
        let in_parts: Result<_, _> = split::read(&list, items).collect();
        prop_assert_eq!(in_parts.ok().map(objects), split::documents(&list).ok().map(objects));
    }

    #[test]
    fn no_text_causes_a_panic(pieces in prop::collection::vec(awkward_text(), 0..6)) {
        if let Ok(input) = Stream::parse("in", pieces.concat().as_bytes()) {
            prop_assert!(input.documents.iter().all(|document| !input.source(document).is_empty()));
        }
    }
}
