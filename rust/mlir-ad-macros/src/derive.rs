//! `#[derive(Shadow)]`.

use crate::shape::{mentions, Scope};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{parse_quote, Data, DataEnum, DeriveInput, Error, Fields, Result};

const WAY_OUT: &str = "or keep this field in a `Const` argument";

fn visit_struct(fields: &Fields, scope: Scope) -> TokenStream {
    let members = fields.members();
    let visitors = fields.iter().map(|field| scope.visitor(&field.ty, WAY_OUT));
    quote!(#((#visitors)(&self.#members, unsafe { &raw mut (*shadow).#members }, step)?;)*)
}

fn visit_enum(data: &DataEnum, scope: Scope) -> TokenStream {
    let arms = |cast: TokenStream| -> Vec<TokenStream> {
        (data.variants.iter())
        .map(|variant| {
            let (name, fields) = (&variant.ident, &variant.fields);
            let members: Vec<_> = fields.members().collect();
            let names = |stem| (0..fields.len()).map(move |index| format_ident!("{stem}{index}"));
            let primals: Vec<_> = names("primal").collect();
            let shadows: Vec<_> = names("shadow").collect();
            let visitors = fields.iter().map(|field| scope.visitor(&field.ty, WAY_OUT));
            quote! {
                (Self::#name { #(#members: #primals),* }, Self::#name { #(#members: #shadows),* }) => {
                    #((#visitors)(#primals, #shadows #cast, step)?;)*
                }
            }
        })
        .collect()
    };
    // A check may not have an exclusive reference to the shadow.
    let (reading, writing) = (arms(quote!(as *const _ as *mut _)), arms(quote!()));
    quote! {
        let step = unsafe { step.enter_enum(self, shadow) }?;
        if step == ::mlir_ad::__private::Step::Check {
            match (self, unsafe { &*shadow }) { #(#reading)* _ => {} }
        } else {
            match (self, unsafe { &mut *shadow }) { #(#writing)* _ => {} }
        }
    }
}

pub fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    let is_concrete = item.generics.params.is_empty() && !mentions(&item, &["Self"]);
    let scope = Scope { is_concrete };
    let body = match &item.data {
        Data::Struct(data) => visit_struct(&data.fields, scope),
        Data::Enum(data) => visit_enum(data, scope),
        Data::Union(data) => {
            let message = "the shadow of a union cannot be checked; use an enum";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::mlir_ad::Shadow));
    }
    let name = &item.ident;
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #generics ::mlir_ad::Shadow for #name #arguments #bounds {
            unsafe fn visit(
                &self,
                shadow: *mut Self,
                step: ::mlir_ad::__private::Step,
            ) -> ::core::result::Result<(), ::mlir_ad::__private::Mismatch> {
                #body
                ::core::result::Result::Ok(())
            }
        }

        #[automatically_derived]
        unsafe impl #generics ::mlir_ad::Input for #name #arguments #bounds {
            type View = Self;
            type Gradient = Self;

            fn zero(&self) -> Self {
                ::mlir_ad::Shadow::zeroed(self)
            }
            fn views<'views>(&'views self, zero: &'views mut Self) -> (&'views Self, &'views mut Self) {
                (self, zero)
            }
        }
    })
}
