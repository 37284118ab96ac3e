//! `#[command]` on an `impl` block: marks each of its async methods.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, GenericArgument, Ident, ImplItem, ItemFn, ItemImpl, Meta, PathArguments, Result, Type};

use super::function::{self, Style};
use super::options::Options;
use super::wrap::wrap;

pub(super) fn expand(shared: &Options, mut block: ItemImpl) -> Result<TokenStream> {
    let (mut marked, mut params) = (0, Vec::new());
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let mut method: ItemFn = syn::parse2(method.to_token_stream())?;
        let own = take_own_options(&mut method)?;
        let (style, result) = function::result(&method.sig);
        let is_constructor = method.sig.receiver().is_none() && is_new(&result, &block.self_ty);
        if own.is_none() && (style == Style::Sync || is_constructor) {
            continue;
        }
        let mut options = own.unwrap_or_default();
        if !options.is_off {
            let names = function::parameter_names(&method);
            options.inherit(shared, &method.sig.ident, &names);
            params.extend(names);
            marked += 1;
        }
        *item = ImplItem::Verbatim(wrap(&options, method)?);
    }
    if marked == 0 {
        return Err(Error::new_spanned(
            &block.self_ty,
            "this block has no async method: put `#[command]` on a function",
        ));
    }
    check_names(shared, &params)?;
    Ok(block.into_token_stream())
}

/// Removes a method's own `#[command(..)]`, which would otherwise make a second command inside the first.
fn take_own_options(method: &mut ItemFn) -> Result<Option<Options>> {
    let is_command = |path: &syn::Path| path.segments.last().is_some_and(|last| last.ident == "command");
    let own = method.attrs.extract_if(.., |attribute| is_command(attribute.path())).next();
    own.map(|attribute| match attribute.meta {
        Meta::Path(_) => Ok(Options::default()),
        meta => Options::parse(meta.require_list()?.tokens.clone()),
    })
    .transpose()
}

/// Whether `result` is the block's own type, perhaps in a `Result` or behind a pointer.
fn is_new(result: &Type, own: &Type) -> bool {
    let last =
        |written: &Type| if let Type::Path(written) = written { written.path.segments.last().cloned() } else { None };
    let Some(outer) = last(result) else { return false };
    if outer.ident == "Self" || last(own).is_some_and(|own| own.ident == outer.ident) {
        return true;
    }
    let (name, PathArguments::AngleBracketed(generics)) = (outer.ident.to_string(), &outer.arguments) else {
        return false;
    };
    (name.ends_with("Result") || matches!(&*name, "Arc" | "Box" | "Rc"))
        && matches!(generics.args.first(), Some(GenericArgument::Type(inner)) if is_new(inner, own))
}

/// An option that applies to no method is most likely misspelt, and may be one that hides a secret.
fn check_names(shared: &Options, params: &[Ident]) -> Result<()> {
    if let Some(name) = shared.named_params().find(|name| !params.contains(name) || *name == "self") {
        return Err(Error::new(name.span(), format!("no async method of this block has a parameter named `{name}`")));
    }
    match shared.parts.iter().find(|part| !part.names.iter().any(|name| params.contains(name))) {
        Some(part) => Err(Error::new_spanned(&part.value, "no async method of this block has such a parameter")),
        None => Ok(()),
    }
}
