//! Makes a function's body the closure of a command.

use std::slice;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, LitStr, Pat, ReceiverKind, Result, Signature, Stmt, Type, parse_quote};

use super::function::{self, Binding, Style};
use super::options::Options;
use super::part::Part;

pub(super) fn wrap(options: &Options, mut function: ItemFn) -> Result<TokenStream> {
    if options.is_off {
        return Ok(function.into_token_stream());
    }
    let (style, result) = function::result(&function.sig);
    let (bindings, hoisted) = function::bindings(&mut function);
    check_names(options, &bindings)?;
    check_signature(options, &function.sig, style, &result)?;

    let command = Ident::new("command", Span::mixed_site());
    let build = build(&command, &function.sig.ident, options, &bindings);
    let resource = options.resource.as_ref().map(|name| lend(name, &mut function.sig)).transpose()?;
    let call = closure(&function, style, &result, resource.as_ref().map(|resource| &resource.param));
    // A result that cannot be stored is reported at its type.
    let span = result.span();
    let run = match (resource, &options.resource) {
        (Some(Lent { method, .. }), Some(name)) => quote_spanned!(span=> #command.#method(#name, #call)),
        _ if options.foreign.is_used() => options.foreign.run(&command, call, style, span),
        _ if options.retry.is_some() => quote_spanned!(span=> #command.run(#call)),
        _ => {
            let method = Ident::new(if style == Style::Sync { "run_sync" } else { "run" }, span);
            let policy = if options.idempotent.is_some() { quote!(Idempotent) } else { quote!(Once) };
            let returns = quote_spanned!(span=> Returns::<#result, ::tower_replay::marker::#policy>);
            quote_spanned!(span=> ::tower_replay::__private::#returns::NEW.#method(#command, #call))
        }
    };
    let body = quote!(#(#hoisted)* #build #run);
    let awaited = quote_spanned!(span=> #body.await);
    let body = match style {
        Style::Sync => body,
        Style::Async => awaited,
        Style::Future => {
            function.attrs.push(parse_quote!(#[allow(clippy::manual_async_fn)]));
            quote!(async move { #awaited })
        }
        Style::BoxedFuture => quote!(::std::boxed::Box::pin(async move { #awaited })),
    };
    function.block.stmts = vec![Stmt::Expr(syn::Expr::Verbatim(body), None)];
    Ok(function.into_token_stream())
}

/// The statements that set `command` to the builder, with all its options.
fn build(command: &Ident, function: &Ident, options: &Options, bindings: &[Binding]) -> TokenStream {
    let Options { name, skip, secret_params, parts, resource, retry, idempotent, calls, .. } = options;
    let idempotent = idempotent.iter();
    let name = name.clone().unwrap_or_else(|| LitStr::new(&function.unraw().to_string(), function.span()));
    let record = |key: &str, value: &dyn ToTokens, names: &[Ident], span| {
        let is_secret = names.iter().any(|name| secret_params.contains(name));
        let method = Ident::new(if is_secret { "secret_arg" } else { "arg" }, span);
        quote_spanned!(span=> let #command = #command.#method(#key, ::tower_replay::__private::Param::recorded(&#value));)
    };
    let is_whole = |name: &Ident| {
        !skip.contains(name) && resource.as_ref() != Some(name) && !parts.iter().any(|part| part.names.contains(name))
    };
    let whole = bindings.iter().filter(|binding| is_whole(&binding.name)).map(|Binding { name, conditions }| {
        let statement = record(&name.unraw().to_string(), name, slice::from_ref(name), name.span());
        quote!(#(#conditions)* #statement)
    });
    let in_part = parts.iter().map(|Part { key, value, names }| record(key, &quote!(&(#value)), names, value.span()));
    let args = whole.chain(in_part);
    // The step takes its source line from this call.
    let start = quote_spanned!(function.span()=> ::tower_replay::command(#name));
    quote!(let #command = #start #calls #(.#idempotent())* #retry; #(#args)*)
}

/// The closure that runs the function's own body.
fn closure(function: &ItemFn, style: Style, result: &Type, param: Option<&TokenStream>) -> TokenStream {
    let statements = &function.block.stmts;
    let output = &function.sig.output;
    match style {
        Style::Sync | Style::BoxedFuture => quote!(move |#param| #output { #(#statements)* }),
        Style::Future => quote!(move |#param| { #(#statements)* }),
        // An async block cannot be given a type, which `?` and coercions need, except by its first `return`.
        Style::Async => quote! {
            move |#param| async move {
                if let ::core::option::Option::Some(typed) = ::core::option::Option::None::<#result> {
                    return typed;
                }
                #(#statements)*
            }
        },
    }
}

/// How a `Resource` parameter reaches the body.
struct Lent {
    method: Ident,
    /// The closure's parameter, which hides the function's.
    param: TokenStream,
}

fn lend(name: &Ident, signature: &mut Signature) -> Result<Lent> {
    let found = signature.inputs.iter_mut().find_map(|input| match input {
        FnArg::Typed(param) => match &mut *param.pat {
            Pat::Ident(pattern) if pattern.ident == *name => Some((pattern, &*param.ty)),
            _ => None,
        },
        FnArg::Receiver(_) => None,
    });
    let Some((pattern, written)) = found else {
        return Err(Error::new(name.span(), "a resource must be a parameter of its own, not part of a pattern"));
    };
    let method = match written {
        Type::Reference(reference) if reference.mutability.is_some() => "run_with",
        Type::Reference(_) => {
            let message = "take the resource as `&mut Resource<_>`, or as `Resource<_>` to consume it";
            return Err(Error::new_spanned(written, message));
        }
        _ => "run_consuming",
    };
    let param = pattern.to_token_stream();
    pattern.mutability = None;
    Ok(Lent { method: Ident::new(method, name.span()), param })
}

fn check_names(options: &Options, bindings: &[Binding]) -> Result<()> {
    for name in options.named_params() {
        let message = if name == "self" {
            "`self` is recorded only where `args` names it: remove it here".to_owned()
        } else if !bindings.iter().any(|binding| binding.name == *name) {
            let names: Vec<_> = bindings.iter().map(|binding| format!("`{}`", binding.name)).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!("no parameter is named `{name}`: this function has {names}")
        } else if options.skip.contains(name) && options.secret_params.contains(name) {
            format!("`{name}` is skipped, so it is not recorded at all: keep either `skip` or `secret`")
        } else {
            continue;
        };
        return Err(Error::new(name.span(), message));
    }
    for (index, Part { key, value, names }) in options.parts.iter().enumerate() {
        let hides = |binding: &Binding| binding.name.unraw() == key && !names.contains(&binding.name);
        if options.parts[..index].iter().any(|earlier| earlier.key == *key) || bindings.iter().any(hides) {
            return Err(Error::new_spanned(value, format!("another argument is named `{key}` too")));
        }
    }
    Ok(())
}

fn check_signature(options: &Options, signature: &Signature, style: Style, result: &Type) -> Result<()> {
    let refuse = |at: &dyn ToTokens, message| Err(Error::new_spanned(at, message));
    if let Some(constness) = &signature.constness {
        return refuse(constness, "a command runs at run time: remove `const`");
    }
    if let Some(opaque) = function::find_impl_trait(result) {
        return refuse(opaque, "a replay cannot rebuild an `impl Trait`: return a type that implements `Deserialize`");
    }
    let needs_result = options.retry.as_ref().map(|retry| retry as &dyn ToTokens);
    if let Some(option) = needs_result.or(options.resource.as_ref().map(|name| name as _))
        && (style == Style::Sync || matches!(result, Type::Tuple(_)))
    {
        return refuse(option, "this option needs an async function that returns a `Result`");
    }
    let borrows_mutably = |input: &&FnArg| match input {
        FnArg::Receiver(receiver) => matches!(receiver.kind, ReceiverKind::Reference(_, _, Some(_))),
        FnArg::Typed(param) => matches!(&*param.ty, Type::Reference(reference) if reference.mutability.is_some()),
    };
    if let (Some(_), Some(resource)) = (&options.idempotent, &options.resource) {
        return refuse(resource, "a resource cannot be lent twice: mark a command that does the whole transaction");
    }
    let repeats = options.retry.is_some() || options.idempotent.is_some();
    if options.foreign.is_used() && (repeats || options.resource.is_some()) {
        return refuse(&signature.ident, "`refusals` and `fields` do not go with a retry, `idempotent` or `resource`");
    }
    match (repeats, &options.resource, signature.inputs.iter().find(borrows_mutably)) {
        (true, Some(resource), _) => refuse(
            resource,
            "a resource may be spoilt by a failed attempt: retry the block that acquires it, with `Retry::run`",
        ),
        (true, _, Some(param)) => {
            refuse(param, "each attempt takes a clone of the parameters, and `&mut` has none: take `&` or a value")
        }
        _ => Ok(()),
    }
}
