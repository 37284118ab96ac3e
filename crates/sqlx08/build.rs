//! Tells the shared source that it is built on sqlx 0.8, and this package where that source is.

fn main() {
    // A feature could be turned off, so it would not do.
    println!("cargo::rustc-cfg=sqlx08");

    println!("cargo::rustc-check-cfg=cfg(has_link)");
    if std::path::Path::new("src/shared").is_dir() {
        println!("cargo::rustc-cfg=has_link");
    }
    // Without this, the script would run again after every change to the package.
    println!("cargo::rerun-if-changed=build.rs");
}
