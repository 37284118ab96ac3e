//! The macros of `tower-replay`. Use them through that crate, which documents them.

mod command;
mod manual;
mod stored_error;

use proc_macro::TokenStream;

/// This macro is defined in `tower-replay-macros`.
#[proc_macro_attribute]
pub fn command(options: TokenStream, item: TokenStream) -> TokenStream {
    match command::expand(options.into(), item.clone().into()) {
        Ok(function) => function.into(),
        // The function stays, so that its callers add no errors of their own.
        Err(error) => TokenStream::from_iter([error.into_compile_error().into(), item]),
    }
}

/// This macro is defined in `tower-replay-macros`.
#[proc_macro_derive(StoredError, attributes(stored))]
pub fn derive_stored_error(item: TokenStream) -> TokenStream {
    stored_error::expand(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// A page of tower-replay's own manual, as a string for rustdoc.
#[doc(hidden)]
#[proc_macro]
pub fn manual_page(page: TokenStream) -> TokenStream {
    match manual::page(&page.to_string()) {
        Ok(text) => quote::quote!(#text).into(),
        Err(error) => syn::Error::new(proc_macro2::Span::call_site(), error).into_compile_error().into(),
    }
}
