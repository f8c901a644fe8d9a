//! The `kittyclaw` program. Everything it does is in the library.

fn main() -> std::process::ExitCode {
    kittyclaw::cli::main()
}
