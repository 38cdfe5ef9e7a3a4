//! Generates docs/cli.md from the parser, and fails while the page is out of date.

use std::path::Path;
use std::{env, fs};

use clap::{Arg, ArgAction, Command, CommandFactory};

use super::Cli;

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --lib cli::reference";

#[test]
fn page_matches_the_parser() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/cli.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page()).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
    assert!(committed == page(), "docs/cli.md is out of date. Regenerate it with: {REGENERATE}");
}

fn page() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let commands: Vec<&Command> =
        cli.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    let mut page = format!(
        "# Command reference\n\n\
         <!-- Generated from the parser by: {REGENERATE} -->\n\n\
         Results go to standard output, logs and progress to standard error. \
         The exit code is 0 when all is fine, 1 for a finding and 2 for bad usage or input.\n\n\
         | Command | Purpose |\n|---|---|\n"
    );
    for command in &commands {
        page += &format!(
            "| [`{0}`](#hooktrim-{0}) | {1} |\n",
            command.get_name(),
            cell(command.get_about())
        );
    }
    page + &commands.into_iter().map(section).collect::<String>()
}

fn section(command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about()).expect("every command has help");
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let mut section = format!(
        "\n## hooktrim {}\n\n{}\n\n```text\n{usage}\n```\n",
        command.get_name(),
        prose(about)
    );

    let is_shown = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help";
    let mut groups = indexmap::IndexMap::<_, Vec<&Arg>>::new();
    for arg in command
        .get_positionals()
        .chain(command.get_arguments().filter(|arg| !arg.is_positional()))
        .filter(is_shown)
    {
        groups.entry(arg.get_help_heading()).or_default().push(arg);
    }
    groups.sort_by_key(|heading, _| heading.is_some());
    for (heading, args) in groups {
        section.extend(heading.map(|heading| format!("\n### {heading}\n")));
        section += "\n| Argument | Meaning |\n|---|---|\n";
        section.extend(args.into_iter().map(row));
    }
    let examples = command.get_after_long_help().or(command.get_after_help());
    section
        .extend(examples.map(|text| format!("\n```text\n{}\n```\n", text.to_string().trim_end())));
    section
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("`-{short}`, ")).unwrap_or_default();
    let variable =
        arg.get_env().map(|name| format!("<br>`{}`", name.display())).unwrap_or_default();
    let mut meaning = vec![cell(arg.get_long_help().or(arg.get_help()))];
    if matches!(arg.get_action(), ArgAction::Set | ArgAction::Append) {
        meaning.extend(arg.get_possible_values().iter().map(|value| match value.get_help() {
            Some(help) => format!("`{}`: {}", value.get_name(), cell(Some(help))),
            None => format!("`{}`", value.get_name()),
        }));
        let defaults: Vec<_> =
            arg.get_default_values().iter().map(|value| format!("`{}`", value.display())).collect();
        meaning.extend((!defaults.is_empty()).then(|| format!("Default: {}", defaults.join(", "))));
    }
    format!(
        "| {short}`{}`{variable} | {} |\n",
        arg.to_string().replace('|', "\\|"),
        meaning.join("<br>")
    )
}

fn cell(help: Option<impl ToString>) -> String {
    prose(help.expect("every command and argument has help"))
        .replace('|', "\\|")
        .replace("\n\n", "<br>")
        .replace('\n', " ")
}

/// Help text as Markdown. Outside code spans, `<` and `*` would be read as markup.
fn prose(help: impl ToString) -> String {
    let help = help.to_string();
    let spans = help.trim_end().split('`').enumerate();
    let escaped = spans.map(|(index, span)| {
        if index % 2 == 0 { span.replace('<', "&lt;").replace('*', "\\*") } else { span.into() }
    });
    escaped.collect::<Vec<String>>().join("`")
}
