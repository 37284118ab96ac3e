//! What a function's signature and body say about the command that it makes.

use syn::visit::{self, Visit};
use syn::{
    Attribute, Block, Expr, FnArg, GenericArgument, Ident, ItemFn, Local, Pat, PatIdent, PathArguments, ReturnType,
    Signature, Stmt, Type, TypeImplTrait, TypeParamBound, parse_quote,
};

/// How a function gives its result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Sync,
    Async,
    /// `-> impl Future`.
    Future,
    /// `-> Pin<Box<dyn Future>>`, which is what `async_trait` makes of an async method, or `-> BoxFuture`.
    BoxedFuture,
}

/// The function's style, and the type of its result.
pub(super) fn result(signature: &Signature) -> (Style, Type) {
    let written = match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, written) => (**written).clone(),
    };
    match future_output(&written) {
        _ if signature.asyncness.is_some() => (Style::Async, written),
        Some(output) if matches!(written, Type::ImplTrait(_)) => (Style::Future, output.clone()),
        Some(output) => (Style::BoxedFuture, output.clone()),
        None => (Style::Sync, written),
    }
}

fn future_output(written: &Type) -> Option<&Type> {
    fn in_path(path: &syn::Path) -> Option<&Type> {
        let last = path.segments.last()?;
        let PathArguments::AngleBracketed(generics) = &last.arguments else { return None };
        match (last.ident.to_string().as_str(), generics.args.last()?) {
            ("Future", GenericArgument::AssocType(output)) => Some(&output.ty),
            ("BoxFuture" | "LocalBoxFuture", GenericArgument::Type(output)) => Some(output),
            ("Pin" | "Box", GenericArgument::Type(inner)) => future_output(inner),
            _ => None,
        }
    }

    let bounds = match written {
        Type::Path(written) => return in_path(&written.path),
        Type::Group(group) => return future_output(&group.elem),
        Type::ImplTrait(written) => &written.bounds,
        Type::TraitObject(written) => &written.bounds,
        _ => return None,
    };
    bounds.iter().find_map(|bound| if let TypeParamBound::Trait(bound) = bound { in_path(&bound.path) } else { None })
}

pub(super) fn find_impl_trait(within: &Type) -> Option<&TypeImplTrait> {
    struct Finder<'a>(Option<&'a TypeImplTrait>);

    impl<'a> Visit<'a> for Finder<'a> {
        fn visit_type_impl_trait(&mut self, found: &'a TypeImplTrait) {
            self.0 = Some(found);
        }
    }

    let mut finder = Finder(None);
    finder.visit_type(within);
    finder.0
}

/// A name that a parameter's pattern binds.
pub(super) struct Binding {
    pub(super) name: Ident,
    /// The parameter's `#[cfg]` attributes.
    pub(super) conditions: Vec<Attribute>,
}

/// The names that the parameters bind, and the statements that must run before they can be used.
pub(super) fn bindings(function: &mut ItemFn) -> (Vec<Binding>, Vec<Local>) {
    let (mut bindings, mut hoisted) = (Vec::new(), Vec::new());
    for input in &function.sig.inputs {
        let FnArg::Typed(param) = input else { continue };
        let mut names = Names(Vec::new());
        match &*param.pat {
            // `async_trait` has replaced a pattern by this name, and moved it into the body.
            Pat::Ident(renamed) if renamed.ident.to_string().starts_with("__arg") => {
                if let Some(local) = take_destructuring(&mut function.block, &renamed.ident) {
                    names.visit_pat(&local.pat);
                    hoisted.push(local);
                }
            }
            pattern => names.visit_pat(pattern),
        }
        let conditions: Vec<_> = param.attrs.iter().filter(|attr| attr.path().is_ident("cfg")).cloned().collect();
        bindings.extend(names.0.into_iter().map(|name| Binding { name, conditions: conditions.clone() }));
    }
    (bindings, hoisted)
}

/// The names that the parameters bind, and `self` if the function takes it.
pub(super) fn parameter_names(function: &ItemFn) -> Vec<Ident> {
    let receiver = function.sig.receiver().map(|receiver| receiver.self_token.into());
    bindings(&mut function.clone()).0.into_iter().map(|binding| binding.name).chain(receiver).collect()
}

struct Names(Vec<Ident>);

impl Visit<'_> for Names {
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.0.push(pattern.ident.clone());
        visit::visit_pat_ident(self, pattern);
    }
}

/// Takes `let PATTERN = { ..; renamed };` out of a body of the form `Box::pin(async move { .. })`.
fn take_destructuring(body: &mut Block, renamed: &Ident) -> Option<Local> {
    let [Stmt::Expr(Expr::Call(pin), None)] = &mut *body.stmts else { return None };
    let Expr::Async(future) = pin.args.first_mut()? else { return None };
    let destructures = |statement: &mut Stmt| {
        let Stmt::Local(Local { init: Some(init), .. }) = statement else { return false };
        let Expr::Block(init) = &*init.expr else { return false };
        matches!(init.block.stmts.last(), Some(Stmt::Expr(Expr::Path(last), None)) if last.path.is_ident(renamed))
    };
    match future.block.stmts.extract_if(.., destructures).next()? {
        Stmt::Local(local) => Some(local),
        _ => None,
    }
}
