//! `#[derive(StoredError)]`.

mod model;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Generics, Result, parse_quote};

use self::model::{Field, Role, Variant};

pub(crate) fn expand(item: TokenStream) -> Result<TokenStream> {
    let input: DeriveInput = syn::parse2(item)?;
    let variants = model::variants(&input)?;
    let fallback = fallback(&input, &variants)?;
    let all_expected = model::type_marks(&input)?.expected;
    let stores = variants.iter().map(|variant| store(variant, all_expected || variant.expected));
    let rebuilds = variants.iter().filter(|variant| !variant.opaque).map(rebuild);
    let generics = bounded(&input.generics, &variants);
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let name = &input.ident;
    Ok(quote! {
        #[automatically_derived]
        impl #impl_generics ::tower_replay::StoredError for #name #type_generics #where_clause {
            fn to_fault(&self) -> ::tower_replay::Fault {
                match self { #(#stores)* }
            }

            fn from_fault(fault: ::tower_replay::Fault) -> Self {
                #(#rebuilds)*
                #fallback
            }
        }
    })
}

/// The arm of `to_fault` for one variant.
fn store(Variant { path, name, fields, opaque, .. }: &Variant<'_>, expected: bool) -> TokenStream {
    let expected = expected.then(|| quote!(.expected()));
    let stored: Vec<_> = fields.iter().filter(|field| !opaque && field.role != Role::Skip).collect();
    let patterns = stored.iter().map(|Field { member, binding, .. }| quote!(#member: #binding));
    let data = (stored.iter().filter(|field| field.role == Role::Data))
        .map(|Field { key, binding, ty, .. }| quote_spanned!(ty.span()=> .field::<#ty>(#key, #binding)));
    let finish = match stored.iter().find(|field| field.role == Role::Source) {
        Some(Field { binding, ty, .. }) => quote_spanned!(ty.span()=> .wrapping::<#ty>(#binding)),
        None if fields.iter().any(|field| field.is_source) => quote!(.finish().with_sources_of(self)),
        None => quote!(.finish()),
    };
    quote!(#path { #(#patterns,)* .. } => ::tower_replay::__private::VariantWriter::new(#name, self) #(#data)* #finish #expected,)
}

/// The statement of `from_fault` that returns one variant, if the fault is of it.
fn rebuild(Variant { path, name, fields, .. }: &Variant<'_>) -> TokenStream {
    let reader = quote!(reader);
    let fields = fields.iter().map(|Field { member, key, role, ty, .. }| match role {
        Role::Data => quote_spanned!(ty.span()=> #member: #reader.field::<#ty>(#key)?),
        Role::Source => quote_spanned!(ty.span()=> #member: #reader.source::<#ty>()?),
        Role::Skip => quote_spanned!(ty.span()=> #member: ::core::default::Default::default()),
    });
    quote! {
        if let ::core::option::Option::Some(error) = ::tower_replay::__private::VariantReader::new(#name, &fault)
            .and_then(|#reader| ::core::option::Option::Some(#path { #(#fields,)* }))
        {
            return error;
        }
    }
}

/// The expression that makes an error of a fault that is of no variant.
fn fallback(input: &DeriveInput, variants: &[Variant<'_>]) -> Result<TokenStream> {
    let is_struct = matches!(input.data, Data::Struct(_));
    let is_marked =
        |variant: &&Variant<'_>| variant.marked_fallback || variant.fields.iter().any(|field| field.marked_fallback);
    let is_obvious = |variant: &&Variant<'_>| match &*variant.fields {
        [only] => only.is_named("Fault") || (is_struct && (only.role == Role::Source || only.is_named("String"))),
        fields => is_struct && fields.is_empty(),
    };
    let marked: Vec<_> = variants.iter().filter(is_marked).collect();
    let obvious: Vec<_> = variants.iter().filter(is_obvious).collect();
    let variant = match (model::type_marks(input)?.fallback, &*marked, &*obvious) {
        (Some(function), [], _) => return Ok(quote!((#function)(fault))),
        (None, [variant], _) | (None, [], [variant]) => variant,
        (_, [.., extra], _) => {
            return Err(Error::new(extra.ident.span(), "there can be only one fallback: remove one"));
        }
        (None, [], _) => {
            let advice = if is_struct {
                "mark a field that can take it, such as a `String`, `#[stored(fallback)]`"
            } else {
                "add one variant such as `Other(Fault)`, or mark a variant `#[stored(fallback)]`"
            };
            let message = format!(
                "a veto or an injected failure has nowhere to land: {advice}, or put `#[stored(fallback = function)]` on \
                 the type"
            );
            return Err(Error::new(input.ident.span(), message));
        }
    };

    let takes_fault = |field: &Field<'_>| field.marked_fallback || variant.fields.len() == 1;
    if !variant.fields.is_empty() && variant.fields.iter().filter(|field| takes_fault(field)).count() != 1 {
        let message = "mark exactly one field `#[stored(fallback)]` to take the fault; the others take their defaults";
        return Err(Error::new(variant.ident.span(), message));
    }
    let (path, fault) = (&variant.path, quote!(fault));
    let fields = variant.fields.iter().map(|field @ Field { member, ty, .. }| {
        if takes_fault(field) {
            quote_spanned!(ty.span()=> #member: <#ty as ::tower_replay::StoredError>::from_fault(#fault))
        } else {
            quote_spanned!(ty.span()=> #member: ::core::default::Default::default())
        }
    });
    Ok(quote!(#path { #(#fields,)* }))
}

/// A generic error is stored where its fields can be.
fn bounded(generics: &Generics, variants: &[Variant<'_>]) -> Generics {
    let mut generics = generics.clone();
    if generics.type_params().next().is_none() {
        return generics;
    }
    let predicates = &mut generics.make_where_clause().predicates;
    predicates.push(parse_quote!(Self: ::core::fmt::Display));
    for variant in variants {
        for Field { ty, role, is_source, .. } in &variant.fields {
            if *is_source && (variant.opaque || *role != Role::Source) {
                predicates.push(parse_quote!(Self: ::core::error::Error));
            }
            predicates.push(match role {
                _ if variant.opaque => continue,
                Role::Data => parse_quote!(#ty: ::tower_replay::__private::Field),
                Role::Source => parse_quote!(#ty: ::tower_replay::StoredError),
                Role::Skip => parse_quote!(#ty: ::core::default::Default),
            });
        }
    }
    generics
}
