//! The `mcpl-host` command.

fn main() -> std::process::ExitCode {
    mcpl_host::commands::main()
}
