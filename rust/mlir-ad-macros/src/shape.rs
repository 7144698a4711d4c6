//! The code that walks a value and its shadow, for a type as it is spelled.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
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

/// An expression that is a `Visit` of the type, or else fails to compile there. Slices and vectors
/// are taken apart here, so that their elements need no derive either.
pub fn visitor(type_: &Type, way_out: &str) -> TokenStream {
    let type_ = peel(type_);
    if let Type::Slice(slice) = type_ {
        let element = visitor(&slice.elem, way_out);
        return quote!(::mlir_ad::__private::visit_slice(#element));
    }
    if let Some(element) = vec_element(type_) {
        let element = visitor(element, way_out);
        return quote!(::mlir_ad::__private::visit_vec(#element));
    }
    let probe = quote!(<::mlir_ad::__private::Probe<#type_>>);
    let message = format!(
        "the shadow of this type cannot be checked, as it is more than plain numbers; add \
         `#[derive(mlir_ad::Shadow)]` to your own type or the bound `mlir_ad::Shadow` to a type \
         parameter, {way_out}"
    );
    let assertion = assert_at(type_, quote!(#probe::IS_CHECKED), &message);
    quote!({
        use ::mlir_ad::__private::Fallback as _;
        #assertion
        #probe::visit
    })
}

/// A statement that is a compile error at `type_` unless `condition` holds.
pub fn assert_at(type_: &Type, condition: TokenStream, message: &str) -> TokenStream {
    quote_spanned!(type_.span()=> const { ::core::assert!(#condition, #message) };)
}
