//! URL paths: masking the credentials in them, and matching them with `*`.
//!
//! Some webhooks authenticate their caller by a token in the path. `/mutate/` and 64 hex digits is
//! shown as `/mutate/*`, which as a pattern matches the real path again.

use std::borrow::Cow;

/// Replaces each segment that could be a credential with `*`.
pub fn mask_path(path: &str) -> Cow<'_, str> {
    if path.split('/').all(is_name) {
        return path.into();
    }
    let segments = path.split('/').map(|segment| if is_name(segment) { segment } else { "*" });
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

/// Longer than any kind, such as `validatingadmissionpolicybinding`.
const MAX_WORD: usize = 39;

/// Whether a segment is made of words, as `mutate--v1beta1-pod` is. Any other may be a credential.
fn is_name(segment: &str) -> bool {
    segment.split(['-', '_', '.']).all(is_word)
}

/// Lower-case letters, with at most two runs of one or two digits.
fn is_word(word: &str) -> bool {
    let mut numbers = word.split(|c: char| c.is_ascii_lowercase()).filter(|run| !run.is_empty());
    let is_short_number =
        |run: &str| run.len() <= 2 && run.bytes().all(|byte| byte.is_ascii_digit());
    word.len() <= MAX_WORD && numbers.clone().count() <= 2 && numbers.all(is_short_number)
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
            "/validate/fail/finegrained/require_run_as_non_root",
            "/mutate--v1beta1-pod",
            "/inject/cluster/prod-eu-west-1a/net/network1",
        ] {
            assert_eq!(mask_path(path), path);
        }
    }

    #[test]
    fn tokens_are_masked_wherever_they_stand() {
        for token in [
            "0123456789abcdef",
            "k3x9q2m7v5z8w1t",
            "Zm9vYmFyYmF6cXV",
            "hunter123",
            "mutateAppsV1Deployment",
            "s\u{e9}cret",
            &"a".repeat(40),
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
