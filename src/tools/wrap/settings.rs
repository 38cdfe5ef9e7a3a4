//! A container's settings: the flags of its command line, and its environment.

use heck::ToSnakeCase;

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
        let own = self.letters();
        names.iter().any(|name| name.starts_with('-') == self.is_flag() && letters(name) == own)
    }

    pub fn letters(&self) -> String {
        letters(self.name)
    }

    pub fn has_word(&self, words: &[&str]) -> bool {
        has_word(self.name, words)
    }

    pub fn ends_with_word(&self, words: &[&str]) -> bool {
        self.name.to_snake_case().rsplit('_').next().is_some_and(|last| words.contains(&last))
    }

    /// The host, which may be empty, if the value is `PORT` or `HOST:PORT`.
    pub fn host_before(&self, port: u16) -> Option<&str> {
        let (host, number) = self.value.rsplit_once(':').unwrap_or(("", self.value));
        (number == port.to_string()).then_some(host)
    }
}

/// Whether a name has one of `words`, be it written as `--ca-key`, `CA_KEY` or `caKey.pem`.
pub fn has_word(name: &str, words: &[&str]) -> bool {
    name.to_snake_case().split('_').any(|word| words.contains(&word))
}

/// All settings, the environment first: as in most programs, a later one overrides an earlier.
pub fn all(container: &Value) -> Vec<Setting<'_>> {
    let mut all = Vec::new();
    for (index, variable) in container["env"].items().iter().enumerate() {
        let (name, value) = (variable["name"].text(), variable["value"].text());
        all.push(Setting { name, value, at: format!("/env/{index}/value") });
    }
    let variables = all.clone();
    let words: Vec<_> = command_line(container).collect();
    for (position, (at, word)) in words.iter().enumerate() {
        let (name, value, at) = match (word.split_once('='), words.get(position + 1)) {
            _ if !word.starts_with('-') => continue,
            (Some((name, value)), _) => (name, value, at),
            (None, Some((at, next))) if !next.starts_with('-') => (*word, *next, at),
            (None, _) => continue,
        };
        // The kubelet replaces $(NAME), so such a flag is changed through its variable.
        let is_meant = |known: &&Setting| value == format!("$({})", known.name);
        all.push(match variables.iter().filter(is_meant).rfind(|known| !known.value.is_empty()) {
            Some(variable) => Setting { name, ..variable.clone() },
            None => Setting { name, value, at: at.clone() },
        });
    }
    all
}

/// The setting in force among `names`, unless it is empty.
pub fn find<'a>(container: &'a Value, names: &[&str]) -> Option<Setting<'a>> {
    all(container).into_iter().rfind(|setting| setting.is_any(names) && !setting.value.is_empty())
}

/// Whether the command is a script, whose flags cannot be told from its other text.
pub fn runs_script(container: &Value) -> bool {
    let words: Vec<_> = command_line(container).map(|(_, word)| word).collect();
    let is_shell =
        |word: &str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "ash" | "dash"));
    let takes_script =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    words.windows(2).any(|pair| is_shell(pair[0]) && takes_script(pair[1]))
}

/// Whether `port` stands anywhere in `value`, as a number, a key or a word of a string.
pub fn mentions(value: &Value, port: u16) -> bool {
    match value {
        Value::Number(text) | Value::String(text) => {
            text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.parse() == Ok(port))
        }
        Value::Array(list) => list.iter().any(|item| mentions(item, port)),
        _ => value.fields().any(|(key, field)| key.parse() == Ok(port) || mentions(field, port)),
    }
}

/// The command line, each word with its JSON Pointer.
fn command_line(container: &Value) -> impl Iterator<Item = (String, &str)> {
    ["command", "args"].into_iter().flat_map(|list| {
        let words = container[list].items().iter().enumerate();
        words.map(move |(index, word)| (format!("/{list}/{index}"), word.text()))
    })
}

fn letters(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase()
}
