//! The flags of `wrap`, as plain values.

/// What the user says. Whatever is left out is found in the manifests.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub image: String,
    pub pull_secret: Option<String>,
    /// `NAME`, `KIND/NAME` or `NAMESPACE/NAME`.
    pub workload: Option<String>,
    pub container: Option<String>,
    pub ports: PortOptions,
    pub certificate: CertificateOptions,
    /// The changes will be printed alone, to be applied to the input later.
    pub as_patch: bool,
    /// Helm rendered the input, and may have kept a configuration back because it is a hook.
    pub from_helm: bool,
    pub keep_pre_stop: bool,
    pub no_client_auth: bool,
    pub no_seccomp_profile: bool,
    pub serve: ServeOptions,
}

#[derive(Clone, Debug, Default)]
pub struct PortOptions {
    /// The webhook's port, by name or number.
    pub webhook: Option<String>,
    pub take_number: bool,
    pub take_name: bool,
    pub flag: Option<String>,
    pub env: Option<String>,
    /// For whichever of the two needs a new port.
    pub spare: Option<u16>,
    pub admin: Option<u16>,
}

#[derive(Clone, Debug, Default)]
pub struct CertificateOptions {
    pub secret: Option<String>,
    pub volume: Option<String>,
    /// The names of the certificate and the key in either.
    pub files: Option<(String, String)>,
}

/// The user's part of the sidecar's command line.
#[derive(Clone, Debug, Default)]
pub struct ServeOptions {
    /// Each as `--flag` or `--flag=value`.
    pub flags: Vec<String>,
    /// The text of a rules file.
    pub rules: Option<String>,
    pub memory_budget: u64,
    pub drain_seconds: u64,
    /// Whether a flag or a rule protects fields, so that the sidecar never relays.
    pub protects: bool,
    /// Whether a flag or a rule reuses answers.
    pub reuses: bool,
}

impl ServeOptions {
    /// A flag's value, which is empty for one that takes none.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let mut flags = self.flags.iter().map(|flag| flag.split_once('=').unwrap_or((flag, "")));
        flags.find(|(flag, _)| *flag == name).map(|(_, value)| value)
    }
}
