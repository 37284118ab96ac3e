//! What is written between the parentheses of `#[command(..)]`.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, Parser};
use syn::spanned::Spanned;
use syn::{Expr, Ident, LitStr, Result, Token, Type};

use super::foreign::{self, Foreign};
use super::part::Part;

const USAGE: &str = "expected `name = \"..\"`, `skip(param)`, `args(param.field)`, `secret`, `secret(param)`, \
                     `retries = 2`, `retry = policy`, `resource = param`, `stored_as = Type`, \
                     `fields = Type { a, b }`, `refusals(error)`, `cancellable`, `idempotent` or `off`";

#[derive(Default)]
pub(super) struct Options {
    pub(super) name: Option<LitStr>,
    pub(super) skip: Vec<Ident>,
    pub(super) secret_params: Vec<Ident>,
    pub(super) parts: Vec<Part>,
    pub(super) resource: Option<Ident>,
    /// The call of the builder that asks for retries.
    pub(super) retry: Option<TokenStream>,
    pub(super) idempotent: Option<Ident>,
    pub(super) foreign: Foreign,
    /// The other calls of the builder.
    pub(super) calls: TokenStream,
    /// The function is no command, though its block is marked.
    pub(super) is_off: bool,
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

    /// The parameters that `skip`, `secret` and `resource` name.
    pub(super) fn named_params(&self) -> impl Iterator<Item = &Ident> {
        self.skip.iter().chain(&self.secret_params).chain(&self.resource)
    }

    /// Adds the options of a `block` to those of its `method`, which win. One that names a parameter applies only if
    /// that is among the method's `params`. The block's name is a prefix.
    pub(super) fn inherit(&mut self, block: &Self, method: &Ident, params: &[Ident]) {
        let is_param = |name: &&Ident| params.contains(name) && *name != "self";
        let own: Vec<_> = self.named_params().chain(self.parts.iter().flat_map(|part| &part.names)).cloned().collect();
        let is_open = |name: &&Ident| is_param(name) && !own.contains(name);
        let applies = |part: &&Part| {
            part.names.iter().any(|name| params.contains(name)) && !part.names.iter().any(|name| own.contains(name))
        };
        self.skip.extend(block.skip.iter().filter(is_open).cloned());
        // A method that records a part of a secret still hides it.
        self.secret_params
            .extend(block.secret_params.iter().filter(is_param).filter(|name| !self.skip.contains(name)).cloned());
        self.parts.extend(block.parts.iter().filter(applies).cloned());
        self.resource = self.resource.take().or_else(|| block.resource.as_ref().filter(is_open).cloned());
        self.retry = self.retry.take().or_else(|| block.retry.clone());
        self.idempotent = self.idempotent.take().or_else(|| block.idempotent.clone());
        self.foreign.refusals = self.foreign.refusals.take().or_else(|| block.foreign.refusals.clone());
        self.foreign.fields = self.foreign.fields.take().or_else(|| block.foreign.fields.clone());
        self.calls = TokenStream::from_iter([block.calls.clone(), self.calls.clone()]);
        let prefixed = |prefix: &LitStr| LitStr::new(&format!("{}.{}", prefix.value(), method.unraw()), method.span());
        self.name = self.name.take().or_else(|| block.name.as_ref().map(prefixed));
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
            ("args", _, true) => {
                let list;
                syn::parenthesized!(list in meta.input);
                self.parts.extend(list.parse_terminated(Part::parse, Token![,])?);
            }
            ("refusals", _, true) => set(&mut self.foreign.refusals, foreign::parse_refusals(meta.input, span)?, meta)?,
            ("fields", true, _) => set(&mut self.foreign.fields, foreign::parse_fields(meta.value()?)?, meta)?,
            ("off", false, false) => self.is_off = true,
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
