//! The `hooktrim` command.

fn main() -> std::process::ExitCode {
    hooktrim::cli::main()
}
