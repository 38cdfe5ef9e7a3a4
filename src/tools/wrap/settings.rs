//! A container's settings: the flags of its command line, and its environment.

use super::object::{fields, items, text};
use crate::tools::files::Value;

/// A value that a container is given.
#[derive(Clone, Debug)]
pub struct Setting<'a> {
    /// A flag with its dashes, or a variable.
    pub name: &'a str,
    pub value: &'a str,
    /// The JSON Pointer, from the container, of the string that ends in `value`.
    pub at: String,
}

impl Setting<'_> {
    pub fn is_flag(&self) -> bool {
        self.name.starts_with('-')
    }

    /// Whether this has one of `names`. Flags and variables are spelled in many ways, so only
    /// letters and digits count.
    pub fn is_any(&self, names: &[&str]) -> bool {
        let letters = |name: &str| {
            name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase()
        };
        let own = letters(self.name);
        names.iter().any(|name| name.starts_with('-') == self.is_flag() && letters(name) == own)
    }
}

/// All settings, the environment first: as in most programs, a later one overrides an earlier.
pub fn all(container: &Value) -> Vec<Setting<'_>> {
    let variables = items(&container["env"]).iter().enumerate().map(|(index, variable)| Setting {
        name: text(&variable["name"]),
        value: text(&variable["value"]),
        at: format!("/env/{index}/value"),
    });
    let variables: Vec<_> = variables.collect();

    let words: Vec<_> = words(container).collect();
    let flags = words.iter().enumerate().filter(|(_, (_, word))| word.starts_with('-'));
    let flags = flags.filter_map(|(position, (at, word))| {
        let (name, value, at) = match word.split_once('=') {
            Some((name, value)) => (name, value, at),
            None => {
                let (at, value) =
                    words.get(position + 1).filter(|next| !next.1.starts_with('-'))?;
                (*word, *value, at)
            }
        };
        // The kubelet replaces $(NAME), so such a flag is changed through its variable.
        let variable = value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
        Some(
            match variables
                .iter()
                .rfind(|known| Some(known.name) == variable && !known.value.is_empty())
            {
                Some(variable) => Setting { name, ..variable.clone() },
                None => Setting { name, value, at: at.clone() },
            },
        )
    });
    variables.iter().cloned().chain(flags).collect()
}

/// The setting in force among `names`, unless it is empty.
pub fn find<'a>(container: &'a Value, names: &[&str]) -> Option<Setting<'a>> {
    all(container).into_iter().rfind(|setting| setting.is_any(names) && !setting.value.is_empty())
}

pub fn client_ca_flag(container: &Value) -> Option<String> {
    let names = ["--client-ca", "--client-ca-file", "--client-ca-name", "--tls-client-ca"];
    find(container, &names).map(|setting| setting.name.to_owned())
}

/// Whether the command is a script, whose flags cannot be told from its other text.
pub fn runs_script(container: &Value) -> bool {
    let words: Vec<_> = words(container).map(|(_, word)| word).collect();
    let is_shell =
        |word: &str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "ash" | "dash"));
    let takes_script =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    words.windows(2).any(|pair| is_shell(pair[0]) && takes_script(pair[1]))
}

/// Whether `port` stands anywhere in `value`, as a number or as a word of a string.
pub fn mentions(value: &Value, port: u16) -> bool {
    match value {
        Value::Number(text) | Value::String(text) => {
            text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.parse() == Ok(port))
        }
        _ => (items(value).iter().chain(fields(value).map(|(_, field)| field)))
            .any(|child| mentions(child, port)),
    }
}

/// The command line, each word with its JSON Pointer.
fn words(container: &Value) -> impl Iterator<Item = (String, &str)> {
    ["command", "args"].into_iter().flat_map(|list| {
        let words = items(&container[list]).iter().enumerate();
        words.map(move |(index, word)| (format!("/{list}/{index}"), text(word)))
    })
}
