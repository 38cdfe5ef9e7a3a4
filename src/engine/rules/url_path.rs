//! URL paths: masking the credentials in them, and matching them with `*`.
//!
//! Some webhooks authenticate their caller by a token in the path. `/mutate/` and 64 hex digits is
//! shown as `/mutate/*`, which as a pattern matches the real path again.

use std::borrow::Cow;

/// Replaces each segment that looks like a credential with `*`.
pub fn mask_path(path: &str) -> Cow<'_, str> {
    if !path.split('/').any(is_token) {
        return path.into();
    }
    let segments = path.split('/').map(|segment| if is_token(segment) { "*" } else { segment });
    segments.collect::<Vec<_>>().join("/").into()
}

/// Whether `path` is `pattern`, in which a segment `*` stands for any one that is not empty.
pub fn path_matches(pattern: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    let all_match = pattern.split('/').all(|wanted| {
        segments.next().is_some_and(|it| it == wanted || (wanted == "*" && !it.is_empty()))
    });
    all_match && segments.next().is_none()
}

/// 64 bits in hex. A shorter string is a poor credential, and cannot be told from a name.
const MIN_TOKEN: usize = 16;
/// Longer than any kind, such as `validatingadmissionpolicybinding`.
const MAX_WORD: usize = 39;

/// Names are words, versions and abbreviations such as `k8s`, joined by dashes or in camel case.
fn is_token(segment: &str) -> bool {
    let count = |is_one: fn(&u8) -> bool| segment.bytes().filter(is_one).count();
    // Over half of base64 is capitals and digits, and under a fifth of camel case.
    let is_base64 = || {
        let capitals = count(u8::is_ascii_uppercase);
        capitals > 0 && (capitals + count(u8::is_ascii_digit)) * 5 >= segment.len()
    };
    let mut words = segment.split(|c: char| !c.is_ascii_alphanumeric());
    segment.len() >= MIN_TOKEN && (is_base64() || holds_uuid(segment) || words.any(is_random))
}

/// Hex, or base32 or base36 in lower case.
fn is_random(word: &str) -> bool {
    let numbers = word.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()).count();
    let has_version = word.contains("alpha") || word.contains("beta");
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
    word.len() > MAX_WORD || (word.len() >= MIN_TOKEN && (is_hex || (numbers > 1 && !has_version)))
}

fn holds_uuid(segment: &str) -> bool {
    const FORM: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let fits = |(byte, form): (&u8, &u8)| {
        if *form == b'x' { byte.is_ascii_hexdigit() } else { byte == form }
    };
    segment.as_bytes().windows(FORM.len()).any(|window| window.iter().zip(FORM).all(fits))
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;

    use super::*;

    #[test]
    fn the_paths_of_real_webhooks_stay() {
        for path in [
            "",
            "/",
            "/mutate/fail",
            "/mutate--v1-pod",
            "/mutate-apps-v1-deployment",
            "/validate-cert-manager-io-v1-certificate",
            "/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding",
            "/validate-frrk8s-metallb-io-v1beta1-l2advertisement",
            "/validate-keda-sh-v1alpha1-clustertriggerauthentication",
            "/apis/admission.certmanager.k8s.io/v1beta1/validatingadmissionpolicybindings",
            "/validate/fail/finegrained/require-run-as-non-root-2024",
            "/inject/cluster/prod-eu-west-1a/net/network1",
            "/validateV1beta1IngressClassParameters",
            "/mutateAppsV1Deployment",
        ] {
            assert_eq!(mask_path(path), path);
        }
    }

    #[test]
    fn tokens_are_masked_wherever_they_stand() {
        for token in [
            "0123456789abcdef",
            "ABCDEFABCDEFABCDEF",
            "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
            "key-3f2504e0-4f89-41d3-9a0c-0305e82c3301",
            "abcdef.0123456789abcdef",
            "q7zk2mwv5hxd3rtn6bya",
            "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln",
            "c2VjcmV0IHRva2Vu%2Bw%3D%3D",
        ] {
            let path = format!("/{token}/mutate/{token}/");
            assert_eq!(mask_path(&path), "/*/mutate/*/");
            assert!(path_matches(&mask_path(&path), &path));
        }
    }

    #[test]
    fn random_tokens_of_the_usual_sizes_are_masked() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in [24, 32, 64].repeat(1000) {
            let bytes: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
            let hex = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            for token in [hex, URL_SAFE_NO_PAD.encode(&bytes)] {
                assert_eq!(mask_path(&format!("/mutate/{token}")), "/mutate/*", "{token}");
            }
        }
    }

    #[test]
    fn a_star_matches_exactly_one_segment() {
        assert!(path_matches("/mutate/*", "/mutate/a") && path_matches("/*/b", "/a/b"));
        for path in ["/mutate", "/mutate/", "/mutate/a/b", "/validate/a"] {
            assert!(!path_matches("/mutate/*", path), "{path}");
        }
        assert!(!path_matches("/mutate-*", "/mutate-pod"));
    }
}
