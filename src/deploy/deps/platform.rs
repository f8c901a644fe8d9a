//! Whether npm would install a package on this machine, by its `os`, `cpu` and `libc`.

use std::env::consts::{ARCH, OS};
use std::path::Path;

use serde_json::Value;

/// This machine's platform, in the names that npm uses.
pub struct Platform {
    os: &'static str,
    cpu: &'static str,
    libc: &'static str,
}

impl Platform {
    /// The current machine. `libc` is the system's C library, regardless of which library kittyclaw was linked with.
    pub fn here() -> Self {
        let os = if OS == "macos" { "darwin" } else { OS };
        let cpu = match ARCH {
            "x86_64" => "x64",
            "x86" => "ia32",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64",
            other => other,
        };
        let has_glibc = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"]
            .iter()
            .any(|loader| Path::new(loader).exists());
        let has_musl = Path::new(&format!("/lib/ld-musl-{ARCH}.so.1")).exists();
        let libc = match os {
            "linux" if has_musl && !has_glibc => "musl",
            "linux" => "glibc",
            _ => "",
        };
        Self { os, cpu, libc }
    }

    /// Whether a package is restricted to certain platforms, and this platform is among them.
    pub fn is_listed_by(&self, name: &str, [os, cpu, libc]: [&Value; 3]) -> bool {
        // Lockfiles from before npm 11 leave `libc` out, but such packages have it in their names.
        let other_libc = if self.libc == "musl" { "gnu" } else { "musl" };
        [os, cpu, libc].iter().any(|list| !list.is_null())
            && allows(os, self.os)
            && allows(cpu, self.cpu)
            && allows(libc, self.libc)
            && !name.contains(other_libc)
    }
}

/// Whether `list` allows `value`, by npm's rule: no entry that starts with `!` may name the value and, if there are
/// entries without `!`, one of those must name it.
fn allows(list: &Value, value: &str) -> bool {
    let entries = list
        .as_array()
        .map_or(std::slice::from_ref(list), Vec::as_slice);
    let (barred, allowed): (Vec<_>, Vec<_>) = entries
        .iter()
        .filter_map(Value::as_str)
        .partition(|entry| entry.starts_with('!'));
    !barred.iter().any(|entry| &entry[1..] == value)
        && (allowed.is_empty() || allowed == ["any"] || allowed.contains(&value))
}
