//! Bad input stops start-up with one line that names the cause.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn each_mistake_gets_one_line_and_exit_code_2() {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let files = Mount::new(&[
        ("tls.crt", &pair.chain),
        ("tls.key", &pair.key),
        ("other.key", &authority.issue("localhost").key),
        ("cut.crt", &pair.chain[..200]),
        ("cut.key", &pair.key[..120]),
        ("empty", ""),
        ("typo.yaml", "version: 1\nrules:\n  - dorp: [/spec]\n"),
    ]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let file = |name| files.path(name);

    for (flag, value, cause) in [
        ("--tls-cert", file("missing.crt"), "missing.crt: No such file"),
        ("--tls-cert", file("empty"), "empty: no certificate"),
        ("--tls-cert", file("cut.crt"), "cut.crt: damaged PEM"),
        ("--tls-cert", file(""), "Is a directory"),
        ("--tls-key", file("other.key"), "other.key: the key does not match"),
        ("--tls-key", file("cut.key"), "cut.key: no unencrypted private key"),
        ("--client-ca", file("tls.key"), "tls.key: no certificate"),
        ("--upstream-ca", file("missing.crt"), "missing.crt: No such file"),
        ("--config", file("typo.yaml"), "line 3"),
        ("--record", file("empty"), "empty: cannot record here"),
        ("--listen", taken.clone(), &format!("cannot listen on {taken}: Address already in use")),
        ("--admin-listen", taken.clone(), &format!("cannot listen on {taken}")),
        ("--upstream", "localhost:9443".into(), "bad upstream URL"),
        ("--upstream", "https://localhost:9443/mutate".into(), "must end after the port"),
        ("--upstream", "https://user:hunter2@localhost".into(), "user name or password"),
        ("--upstream-server-name", "not a name".into(), "neither a DNS name nor an IP address"),
    ] {
        let mut flags = serve_flags(&files, "https://127.0.0.1:9443");
        flags.retain(|given| !given.starts_with(&format!("{flag}=")));
        let output = hooktrim().arg("serve").args(flags).args([flag, &value]).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag} {value}: {stderr}");
        assert!(stderr.starts_with("hooktrim: ") && stderr.contains(cause), "{cause}: {stderr}");
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
        assert!(!stderr.contains("hunter2") && !stderr.contains(&pair.key[30..60]), "{stderr}");
    }
}

#[test]
fn flags_are_read_from_the_environment_too() {
    let environment = [
        ("HOOKTRIM_TLS_CERT", "from-the-environment.crt"),
        ("HOOKTRIM_TLS_KEY", "tls.key"),
        ("HOOKTRIM_UPSTREAM", "http://127.0.0.1:9443"),
        ("HOOKTRIM_WAIT_FOR_CERTS", "false"),
    ];
    let output = hooktrim().arg("serve").envs(environment).output().unwrap();
    assert!(contains(&output.stderr, "from-the-environment.crt: No such file"), "{output:?}");
}

#[test]
fn certs_refuses_what_is_not_a_name() {
    let dir = Mount::new(&[]);
    let arguments = ["certs", "--out", &dir.path("out"), "--name", "https://localhost"];
    let output = hooktrim().args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(contains(&output.stderr, "neither a DNS name nor an IP address"));
    assert!(!std::path::Path::new(&dir.path("out")).exists());
}
