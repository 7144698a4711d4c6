//! The code that walks a value and its shadow, for a type as it is spelled.

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, Type};

/// Drops parentheses, and the invisible ones around a fragment of `macro_rules!`.
pub fn peel(mut type_: &Type) -> &Type {
    loop {
        type_ = match type_ {
            Type::Group(group) => &group.elem,
            Type::Paren(paren) => &paren.elem,
            _ => return type_,
        };
    }
}

fn vec_element(type_: &Type) -> Option<&Type> {
    let Type::Path(path) = type_ else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Vec")?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    match list.args.first() {
        Some(GenericArgument::Type(element)) if list.args.len() == 1 => Some(element),
        _ => None,
    }
}

/// Where the code goes.
#[derive(Clone, Copy)]
pub struct Scope {
    /// There is surely no generic parameter, nor `Self`, that a type could name.
    pub is_concrete: bool,
}

impl Scope {
    /// An expression that is a `Visit` of the type, or else fails to compile there. Slices and
    /// vectors are taken apart here, so that their elements need no derive either.
    pub fn visitor(self, type_: &Type, way_out: &str) -> TokenStream {
        let type_ = peel(type_);
        if let Type::Slice(slice) = type_ {
            let element = self.visitor(&slice.elem, way_out);
            return quote!(::mlir_ad::__private::visit_slice(#element));
        }
        if let Some(element) = vec_element(type_) {
            let element = self.visitor(element, way_out);
            return quote!(::mlir_ad::__private::visit_vec(#element));
        }
        let probe = quote!(<::mlir_ad::__private::Probe<#type_>>);
        let message = format!(
            "the shadow of this type cannot be checked, as it is more than plain numbers; add \
             `#[derive(mlir_ad::Shadow)]` to your own type or the bound `mlir_ad::Shadow` to a \
             type parameter, {way_out}"
        );
        let assertion = self.assert_at(type_, quote!(#probe::IS_CHECKED), &message);
        quote!({
            use ::mlir_ad::__private::Fallback as _;
            #assertion
            #probe::visit
        })
    }

    /// A statement that is a compile error at `type_` unless `condition` holds. `cargo check`
    /// evaluates a constant item, but a constant block waits until its function is built.
    pub fn assert_at(self, type_: &Type, condition: TokenStream, message: &str) -> TokenStream {
        let item = self.is_concrete.then(|| quote!(_: () =));
        quote_spanned!(type_.span()=> const #item { ::core::assert!(#condition, #message) };)
    }
}

pub fn mentions(tokens: impl ToTokens, words: &[&str]) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(name) => words.iter().any(|word| name == word),
        TokenTree::Group(group) => mentions(group.stream(), words),
        _ => false,
    })
}
