//! The `kittyclaw` program. Everything it does is in the library.

// The program never unwinds, and loading the unwinder as a shared library is a tenth of a short command.
#[cfg(all(target_os = "linux", target_env = "gnu", panic = "abort"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
#[allow(unsafe_code, reason = "the block declares nothing")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    kittyclaw::cli::main()
}
