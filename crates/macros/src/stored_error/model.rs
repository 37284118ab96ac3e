//! An error type, read from its definition. A struct is taken for an enum of one variant.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Fields, Ident, Member, Result, Type};

pub(super) struct Variant<'a> {
    pub(super) ident: &'a Ident,
    /// `Self` or `Self::Variant`.
    pub(super) path: TokenStream,
    /// The type name of its faults.
    pub(super) name: String,
    pub(super) fields: Vec<Field<'a>>,
    /// Whether only its messages are stored.
    pub(super) opaque: bool,
    /// Whether it is an ordinary answer.
    pub(super) expected: bool,
    pub(super) marked_fallback: bool,
}

pub(super) struct Field<'a> {
    pub(super) member: Member,
    pub(super) ty: &'a Type,
    pub(super) binding: Ident,
    /// Its name in the fault's data.
    pub(super) key: String,
    pub(super) role: Role,
    /// Whether the type's `Error` impl gives it as the source, going by thiserror's rules.
    pub(super) is_source: bool,
    pub(super) marked_fallback: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Stored through serde.
    Data,
    /// Stored through its own `StoredError` impl.
    Source,
    Skip,
}

impl Field<'_> {
    pub(super) fn is_named(&self, name: &str) -> bool {
        matches!(self.ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
    }
}

pub(super) fn variants(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    let name = input.ident.unraw();
    match &input.data {
        Data::Struct(data) => {
            Ok(vec![variant(&input.ident, quote!(Self), name.to_string(), &input.attrs, &data.fields)?])
        }
        Data::Enum(data) => (data.variants.iter())
            .map(|syn::Variant { ident, attrs, fields, .. }| {
                let marks = marks(
                    attrs,
                    &["expected", "fallback", "opaque"],
                    "a variant takes `expected`, `fallback` or `opaque`",
                )?;
                let variant =
                    variant(ident, quote!(Self::#ident), format!("{name}::{}", ident.unraw()), attrs, fields)?;
                Ok(Variant {
                    opaque: marks.contains(&"opaque"),
                    expected: marks.contains(&"expected"),
                    marked_fallback: marks.contains(&"fallback"),
                    ..variant
                })
            })
            .collect(),
        Data::Union(data) => Err(Error::new_spanned(data.union_token, "an error must be an enum or a struct")),
    }
}

fn variant<'a>(
    ident: &'a Ident,
    path: TokenStream,
    name: String,
    attrs: &[Attribute],
    fields: &'a Fields,
) -> Result<Variant<'a>> {
    let transparent = attrs.iter().any(|attr| {
        attr.path().is_ident("error") && attr.parse_args::<Ident>().is_ok_and(|word| word == "transparent")
    });
    let mut variant =
        Variant { ident, path, name, fields: Vec::new(), opaque: false, expected: false, marked_fallback: false };
    for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let usage = "a field takes `source`, `data`, `skip` or `fallback`";
        let marks = marks(&field.attrs, &["source", "data", "skip", "fallback"], usage)?;
        // An unnamed field goes by its variant's name, which is then what redaction has to go by.
        let key = match &field.ident {
            Some(name) => name.unraw().to_string(),
            None if fields.len() == 1 => ident.unraw().to_string(),
            None => format!("{}_{index}", ident.unraw()),
        };
        let is_source = transparent
            || field.ident.as_ref().is_some_and(|name| name == "source")
            || field.attrs.iter().any(|attr| attr.path().is_ident("source") || attr.path().is_ident("from"));
        let (binding, marked_fallback) = (format_ident!("field_{index}"), marks.contains(&"fallback"));
        let mut field = Field { member, ty: &field.ty, binding, key, role: Role::Data, is_source, marked_fallback };
        if marks.contains(&"skip") {
            field.role = Role::Skip;
        } else if marks.contains(&"source") || (!marks.contains(&"data") && (is_source || field.is_named("Fault"))) {
            field.role = Role::Source;
        }
        if field.role == Role::Source && variant.fields.iter().any(|earlier| earlier.role == Role::Source) {
            let message = "only one error can be wrapped: mark this one `#[stored(data)]` or `#[stored(skip)]`";
            return Err(Error::new_spanned(field.ty, message));
        }
        variant.fields.push(field);
    }
    Ok(variant)
}

/// The words in the `#[stored(..)]` attributes of a variant or a field.
fn marks(attrs: &[Attribute], known: &[&'static str], usage: &str) -> Result<Vec<&'static str>> {
    let mut marks = Vec::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("stored")) {
        attr.parse_nested_meta(|meta| {
            marks.push(*known.iter().find(|word| meta.path.is_ident(word)).ok_or_else(|| meta.error(usage))?);
            Ok(())
        })?;
    }
    Ok(marks)
}

/// What `#[stored(..)]` says on the type itself.
#[derive(Default)]
pub(super) struct TypeMarks {
    /// The function in `fallback = function`.
    pub(super) fallback: Option<TokenStream>,
    pub(super) expected: bool,
}

pub(super) fn type_marks(input: &DeriveInput) -> Result<TypeMarks> {
    let mut marks = TypeMarks::default();
    for attr in input.attrs.iter().filter(|attr| attr.path().is_ident("stored")) {
        attr.parse_nested_meta(|meta| {
            if meta.path.is_ident("expected") {
                marks.expected = true;
            } else if meta.path.is_ident("fallback") && meta.input.peek(syn::Token![=]) {
                marks.fallback = Some(meta.value()?.parse::<Expr>()?.into_token_stream());
            } else {
                return Err(
                    meta.error("the type takes `fallback = function`, for a `fn(Fault) -> Self`, or `expected`")
                );
            }
            Ok(())
        })?;
    }
    Ok(marks)
}
