//! What is written between the parentheses of `#[command(..)]`.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Expr, Ident, LitStr, Result, Token, Type};

const USAGE: &str = "expected `name = \"..\"`, `skip(param)`, `secret`, `secret(param)`, `retries = 2`, \
                     `retry = policy`, `resource = param`, `stored_as = Type`, `cancellable` or `idempotent`";

#[derive(Default)]
pub(super) struct Options {
    pub(super) name: Option<LitStr>,
    pub(super) skip: Vec<Ident>,
    pub(super) secret_params: Vec<Ident>,
    pub(super) resource: Option<Ident>,
    /// The call of the builder that asks for retries.
    pub(super) retry: Option<TokenStream>,
    pub(super) idempotent: Option<Ident>,
    /// The other calls of the builder.
    pub(super) calls: TokenStream,
}

impl Options {
    pub(super) fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        if let Ok(name) = syn::parse2::<LitStr>(tokens.clone()) {
            return Err(syn::Error::new(name.span(), format!("write `name = {:?}`", name.value())));
        }
        syn::meta::parser(|meta| options.add(&meta)).parse2(tokens)?;
        Ok(options)
    }

    fn add(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let span = meta.path.span();
        let option = meta.path.get_ident().map(Ident::to_string).unwrap_or_default();
        let (has_value, has_list) = (meta.input.peek(Token![=]), meta.input.peek(syn::token::Paren));
        match (option.as_str(), has_value, has_list) {
            ("name", true, _) => set(&mut self.name, meta.value()?.parse()?, meta)?,
            ("resource", true, _) => set(&mut self.resource, meta.value()?.parse()?, meta)?,
            ("skip", _, true) => extend(&mut self.skip, meta)?,
            ("secret", _, true) => extend(&mut self.secret_params, meta)?,
            ("secret" | "cancellable", false, false) => {
                let method = &meta.path;
                self.calls.extend(quote_spanned!(span=> .#method()));
            }
            ("idempotent", false, false) => set(&mut self.idempotent, meta.path.require_ident()?.clone(), meta)?,
            ("stored_as", true, _) => {
                let stored: Type = meta.value()?.parse()?;
                self.calls.extend(quote_spanned!(span=> .stored_as::<#stored>()));
            }
            ("retries" | "retry", true, _) => {
                let (method, value): (_, Expr) = (&meta.path, meta.value()?.parse()?);
                set(&mut self.retry, quote_spanned!(span=> .#method(#value)), meta)?;
            }
            _ => return Err(meta.error(USAGE)),
        }
        Ok(())
    }
}

fn set<T>(option: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> Result<()> {
    match option.replace(value) {
        None => Ok(()),
        Some(_) => Err(meta.error("this is already set: remove one of the two options")),
    }
}

fn extend(params: &mut Vec<Ident>, meta: &ParseNestedMeta<'_>) -> Result<()> {
    meta.parse_nested_meta(|param| param.path.require_ident().map(|name| params.push(name.clone())))
}
