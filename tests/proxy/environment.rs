//! `Webhook::from_env`, in a process of its own, since threads share the environment.

use std::process::Command;

use crate::support::*;

#[test]
fn variables_are_read_as_serve_reads_them_and_named_in_errors() {
    if std::env::var_os(IS_CHILD).is_some() {
        return bind_from_env();
    }
    for (variables, expected) in [
        (&[("HOOKTRIM_LISTEN", "127.0.0.9:0")][..], "bound 127.0.0.9:"),
        (&[("HOOKTRIM_UPSTREAM_CERT", ""), ("HOOKTRIM_MAX_CONCURRENCY", "x")], "bound 127.0.0.1:"),
        (&[("HOOKTRIM_TLS_DIR", "/"), ("HOOKTRIM_OBSERVE", "x")], "bound 127.0.0.1:"),
        (&[("HOOKTRIM_MAX_BODY", "0")], "'0' for 'HOOKTRIM_MAX_BODY': expected a size above zero"),
        (&[("HOOKTRIM_NO_RESEND", "maybe")], "'maybe' for 'HOOKTRIM_NO_RESEND'"),
        (&[("HOOKTRIM_TLS_KEY", "")], "required for 'HOOKTRIM_TLS_KEY'"),
        (&[("HOOKTRIM_VERIFY_IGNORE", "/a")], "not provided: HOOKTRIM_VERIFY_SAMPLE"),
        (&[("HOOKTRIM_CONFIG", "f"), ("HOOKTRIM_DROP", "/a")], "be used with 'HOOKTRIM_"),
    ] {
        let certs = Mount::new(&Authority::new().issue("localhost").files());
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["environment::variables_are_read", "--nocapture"]);
        child.env_clear().envs([
            (IS_CHILD, "1"),
            ("HOOKTRIM_TLS_CERT", &*certs.path("tls.crt")),
            ("HOOKTRIM_TLS_KEY", &certs.path("tls.key")),
            ("HOOKTRIM_LISTEN", "127.0.0.1:0"),
            ("HOOKTRIM_ADMIN_LISTEN", "127.0.0.1:0"),
        ]);
        let output = child.envs(variables.iter().copied()).output().unwrap();
        assert!(contains(&output.stdout, expected), "{variables:?}: {output:?}");
    }
}

const IS_CHILD: &str = "IS_CHILD_OF_TEST";

fn bind_from_env() {
    let allow = |request: hooktrim::Request| async { Ok(request.allow()) };
    match hooktrim::Webhook::from_env().and_then(|webhook| webhook.route("/", allow).bind()) {
        Ok(server) => println!("bound {}", server.address()),
        Err(error) => println!("{error}"),
    }
}
