//! `#[command]`, on a function or on an `impl` block.

mod block;
mod foreign;
mod function;
mod options;
mod part;
#[cfg(test)]
mod tests;
mod wrap;

use proc_macro2::TokenStream;
use syn::{Error, Item, Result};

use self::options::Options;

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(options)?;
    match syn::parse2(item)? {
        Item::Fn(function) => wrap::wrap(&options, function),
        Item::Impl(block) if options.is_off => Ok(quote::quote!(#block)),
        Item::Impl(block) => block::expand(&options, block),
        other => Err(Error::new_spanned(
            other,
            "`#[command]` goes on a function with a body, or on an `impl` block: for a trait, put it on each impl",
        )),
    }
}
