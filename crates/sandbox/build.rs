//! Sets `cfg(interposed)` on the targets where this crate stands in for libc.

use std::env;

fn main() {
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // The real functions are found through the dynamic linker, and variadic ones rely on the calling convention.
    let is_dynamic = !target("FEATURE").split(',').any(|feature| feature == "crt-static");
    let is_known_system = target("OS") == "macos" || (target("OS") == "linux" && target("ENV") == "gnu");
    let is_known_processor = matches!(&*target("ARCH"), "x86_64" | "aarch64") && target("POINTER_WIDTH") == "64";
    let is_miri = env::var_os("CARGO_CFG_MIRI").is_some();

    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(interposed)");
    if is_dynamic && is_known_system && is_known_processor && !is_miri {
        println!("cargo::rustc-cfg=interposed");
    }
}
