//! A number that a function echoes as JavaScript prints it is no edit.

use super::*;

/// The patch that reaches the server when a function answers `spec` with `answer`.
fn sent(spec: &str, answer: &str) -> String {
    let object = format!(r#"{{"metadata":{{"managedFields":[]}},"spec":{spec}}}"#);
    let review = review_of(object, &Rules::default());
    let answer = format!(r#"{{"metadata":{{}},"spec":{answer}}}"#);
    let Ok(Ok(reply)) = returned(&review, View::Trimmed, answer.into()) else {
        panic!("no patch was made");
    };
    let rewritten = review.rewrite(&reply, View::Trimmed).unwrap();
    patch_in(&rewritten.body.unwrap_or(reply)).unwrap_or_default()
}

#[test]
fn a_function_that_adds_a_label_and_echoes_numbers_sends_one_op() {
    let review = review_of(
        r#"{"metadata":{"managedFields":[]},"id":9007199254740993,"ratio":1.0}"#,
        &Rules::default(),
    );
    let answer = r#"{"metadata":{"labels":{"a":"b"}},"id":9007199254740992,"ratio":1}"#;
    let Ok(Ok(reply)) = returned(&review, View::Trimmed, answer.into()) else {
        panic!("no patch was made");
    };
    assert_eq!(
        patch_in(&reply).unwrap(),
        r#"[{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]"#
    );
}

#[test]
fn each_number_may_come_back_as_it_was_or_as_javascript_prints_it() {
    for (original, printed) in [
        ("9007199254740993", "9007199254740992"),
        ("9223372036854775807", "9223372036854776000"),
        ("-9223372036854775808", "-9223372036854776000"),
        ("1.0", "1"),
        ("1.50", "1.5"),
        ("-0", "0"),
        ("1e3", "1000"),
        ("1e-06", "0.000001"),
        ("0.00000015", "1.5e-7"),
        ("1e21", "1e+21"),
        ("0.1000000000000000055", "0.1"),
    ] {
        assert_eq!([sent(original, printed), sent(original, original)], ["", ""], "{original}");
    }
}

#[test]
fn any_other_number_is_an_edit() {
    for (original, answer) in [
        ("9007199254740992", "9007199254740993"),
        ("9007199254740993", "9007199254740994"),
        ("1", "1.0"),
        ("1.0", "1.00"),
        ("1.0", r#""1""#),
        (r#""1.0""#, r#""1""#),
    ] {
        let expected = format!(r#"[{{"op":"replace","path":"/spec","value":{answer}}}]"#);
        assert_eq!(sent(original, answer), expected);
    }
}

#[test]
fn an_echoed_number_is_exact_in_a_container_that_is_replaced_or_moved() {
    assert_eq!(
        sent(
            r#"{"a":1,"b":1,"c":1,"id":9007199254740993}"#,
            r#"{"a":2,"b":2,"c":2,"id":9007199254740992}"#
        ),
        r#"[{"op":"replace","path":"/spec","value":{"a":2,"b":2,"c":2,"id":9007199254740993}}]"#
    );
    assert_eq!(
        sent(
            r#"[{"id":9007199254740993},{"id":1.0},{"id":2}]"#,
            r#"[{"id":1},{"id":2},{"id":9007199254740992}]"#
        ),
        r#"[{"op":"move","from":"/spec/0","path":"/spec/2"}]"#
    );
}
