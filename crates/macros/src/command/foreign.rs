//! The options for a result whose types are another crate's, and so have no stored form: `refusals` and `fields`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::{Error, Expr, ExprStruct, Ident, Member, Result, Token};

use super::function::Style;

#[derive(Clone, Default)]
pub(super) struct Foreign {
    /// The call of the builder that lists the errors.
    pub(super) refusals: Option<TokenStream>,
    /// A literal such as `TokenData { header, claims }`, which is a pattern too.
    pub(super) fields: Option<ExprStruct>,
}

pub(super) fn parse_refusals(input: ParseStream<'_>, span: Span) -> Result<TokenStream> {
    let list;
    syn::parenthesized!(list in input);
    let errors = list.parse_terminated(<Expr as syn::parse::Parse>::parse, Token![,])?;
    if errors.is_empty() {
        return Err(Error::new(span, "list the errors that a replay may give, with the general one last"));
    }
    Ok(quote_spanned!(span=> .refusals([#errors])))
}

pub(super) fn parse_fields(input: ParseStream<'_>) -> Result<ExprStruct> {
    let literal: ExprStruct = input.parse()?;
    if literal.dot2_token.is_some() || literal.fields.iter().any(|field| field.colon_token.is_some()) {
        return Err(Error::new_spanned(literal, "name every field, and only its name: `TokenData { header, claims }`"));
    }
    Ok(literal)
}

impl Foreign {
    pub(super) fn is_used(&self) -> bool {
        self.refusals.is_some() || self.fields.is_some()
    }

    /// The expression that gives `command` the closure `call`.
    pub(super) fn run(&self, command: &Ident, call: TokenStream, style: Style, span: Span) -> TokenStream {
        let (refusals, is_sync) = (&self.refusals, style == Style::Sync);
        let method = Ident::new(if is_sync { "run_sync" } else { "run" }, span);
        let Some(literal) = &self.fields else { return quote_spanned!(span=> #command #refusals.#method(#call)) };

        let names = literal.fields.iter().filter_map(|field| match &field.member {
            Member::Named(name) => Some(name),
            Member::Unnamed(_) => None,
        });
        let names: Vec<_> = names.collect();
        let types: Vec<_> = (0..names.len()).map(|index| format_ident!("T{index}")).collect();
        let (twin, body) = (quote!(__Fields { #(#names),* }), Ident::new("body", Span::mixed_site()));
        let (pack, unpack) = (quote!(.map(|#literal| #twin)), quote!(.map(|#twin| #literal)));
        let run = if is_sync {
            quote!(#command #refusals.#method(move || #body() #pack) #unpack)
        } else {
            quote!(async move { #command #refusals.#method(move || async move { #body().await #pack }).await #unpack })
        };
        quote!({
            #[derive(::tower_replay::__private::serde::Serialize, ::tower_replay::__private::serde::Deserialize)]
            #[serde(crate = "::tower_replay::__private::serde")]
            struct __Fields<#(#types),*> { #(#names: #types),* }
            let #body = ::tower_replay::__private::once(#call);
            #run
        })
    }
}
