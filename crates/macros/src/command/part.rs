//! An argument that is not a whole parameter: `args(user.id)` or `args(lines = cart.len())`.

use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::visit::{self, Visit};
use syn::{Error, Expr, ExprPath, Ident, Member, Result};

#[derive(Clone)]
pub(super) struct Part {
    /// The name that it is recorded under.
    pub(super) key: String,
    pub(super) value: Expr,
    /// The plain names in `value`, among which are the parameters that it stands for.
    pub(super) names: Vec<Ident>,
}

impl Parse for Part {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (label, value) = match input.parse()? {
            Expr::Assign(named) => (*named.left, *named.right),
            value => (value.clone(), value),
        };
        let unnamed = || Error::new_spanned(&label, "give this argument a name, as in `args(lines = cart.len() + 1)`");
        let mut names = Names(Vec::new());
        names.visit_expr(&value);
        Ok(Self { key: key(&label).ok_or_else(unnamed)?, value, names: names.0 })
    }
}

/// `user.id`, for that field or for the method `user.id()`.
fn key(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Path(name) => Some(name.path.get_ident()?.unraw().to_string()),
        Expr::Group(group) => key(&group.expr),
        Expr::Field(field) => Some(match &field.member {
            Member::Named(name) => format!("{}.{}", key(&field.base)?, name.unraw()),
            Member::Unnamed(place) => format!("{}.{}", key(&field.base)?, place.index),
        }),
        Expr::MethodCall(call) if call.args.is_empty() => {
            Some(format!("{}.{}", key(&call.receiver)?, call.method.unraw()))
        }
        _ => None,
    }
}

struct Names(Vec<Ident>);

impl Visit<'_> for Names {
    fn visit_expr_path(&mut self, path: &ExprPath) {
        self.0.extend(path.path.get_ident().cloned());
        visit::visit_expr_path(self, path);
    }
}
