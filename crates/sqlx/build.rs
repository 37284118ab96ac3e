//! Sets `cfg(sqlx08)` for the package that is built on sqlx 0.8. A feature could be turned off, so it would not do.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(sqlx08)");
    if env!("CARGO_PKG_NAME") == "tower-replay-sqlx08" {
        println!("cargo::rustc-cfg=sqlx08");
    }
    // Without this, the script would run again after every change to the package.
    println!("cargo::rerun-if-env-changed=CARGO_PKG_NAME");
}
