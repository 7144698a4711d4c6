//! The attributes and the derive of the crate `mlir-ad`, which exports them.

mod derivative;
mod derive;
mod function;
mod request;
mod shape;

use proc_macro::TokenStream;
use request::{Mode, Request};
use syn::parse::Parser;

/// Adds a function that runs this one and then its reverse derivative.
///
/// `#[autodiff_reverse(name, activities...)]` takes an activity for each argument, `self`
/// included, and one for the result if there is one.
///
/// | Argument | The derivative |
/// |---|---|
/// | `Const` | Takes it as it is |
/// | `Active`, `ActiveOnly` | Returns its gradient, after the result |
/// | `Duplicated`, `DuplicatedOnly` | Takes a `&mut` shadow after it, and adds the gradient to that. Where the argument is written, the shadow holds the seed, which is consumed |
///
/// | Result | The derivative |
/// |---|---|
/// | `Const` | Returns it |
/// | `Active` | Takes its seed as the last argument, and returns it |
/// | `ActiveOnly` | Takes its seed, and does not return it |
///
/// A width `N` after the name asks for `N` derivatives at once: there are `N` of each shadow and
/// seed, and each gradient is an array. `unsafe` before the name leaves the shapes of the shadows
/// to the caller.
#[proc_macro_attribute]
pub fn autodiff_reverse(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(Some(Mode::Reverse), arguments, item)
}

/// Adds a function that runs this one together with its forward derivative.
///
/// An argument is `Const`, or else `Dual` (or `DualOnly`) and then followed by its tangent. For a
/// `Dual` result the derivative returns `(value, tangent)`, for `DualOnly` the tangent, and for
/// `Const` the value.
///
/// With a width `N` after the name there are `N` of each tangent, and they are returned as an
/// array, after the value if the result is `Dual`. `unsafe` is as in [`macro@autodiff_reverse`].
#[proc_macro_attribute]
pub fn autodiff_forward(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(Some(Mode::Forward), arguments, item)
}

/// The older spelling of the two other attributes, with `Reverse` or `Forward` after the name.
#[proc_macro_attribute]
pub fn autodiff(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(None, arguments, item)
}

/// Lets a struct or an enum be differentiated, by comparing it with its shadow field by field.
#[proc_macro_derive(Shadow)]
pub fn derive_shadow(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(derive::expand).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(mode: Option<Mode>, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let derivative = (|input: syn::parse::ParseStream| Request::parse(input, mode))
        .parse(arguments)
        .and_then(|request| function::Function::new(request, item.clone().into()))
        .map(|function| derivative::expand(&function));
    // The item stays after an error, so that its uses do not fail too.
    let item = proc_macro2::TokenStream::from(item);
    match derivative {
        Ok(derivative) => quote::quote!(#[allow(dead_code)] #item #derivative),
        Err(error) => [item, error.into_compile_error()].into_iter().collect(),
    }
    .into()
}
