//! On Linux, links the binary at a fixed address.
//!
//! The time zone tables hold some 40,000 pointers. In a position-independent binary the loader
//! patches each of them at every start, which takes longer than writing a receipt.

#[expect(
    clippy::disallowed_methods,
    reason = "this is how a build script talks to cargo"
)]
fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let is = |name, value| std::env::var(name).is_ok_and(|found| found == value);
    let is_static = std::env::var("CARGO_CFG_TARGET_FEATURE")
        .is_ok_and(|features| features.contains("crt-static"));
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
