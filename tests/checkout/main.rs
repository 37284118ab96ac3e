//! The checkout example: its committed recording, its logins, and the commands that scripts drive it by.

#[cfg(unix)]
mod commands;
mod incident;
mod login;
#[path = "../../examples/checkout/shop/mod.rs"]
mod shop;
