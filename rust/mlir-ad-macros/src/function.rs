//! A function, matched with the activities that an attribute gives it.

use crate::request::{Activity, Kind, Request};
use crate::shape::{mentions, peel, Scope};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::{visit_type_mut, VisitMut};
use syn::{
    parse_quote, Error, FnArg, GenericParam, Generics, Ident, ItemFn, Pat, Result, ReturnType, Type,
};

/// How an argument is passed.
pub enum Passing {
    Value,
    Reference { pointee: Type, mutable: bool },
    RawPointer { pointee: Type },
}

pub struct Parameter {
    /// `self` for a receiver.
    pub name: Ident,
    /// With a type parameter in the place of each `impl Trait`.
    pub type_: Type,
    pub passing: Passing,
    pub activity: Activity,
}

pub struct Function {
    pub request: Request,
    pub item: ItemFn,
    /// The item's own, then those that stand for `impl Trait`.
    pub generics: Generics,
    pub parameters: Vec<Parameter>,
    pub result: Option<(Type, Activity)>,
}

/// A shadow must have the very type of its primal, so that type needs a name.
struct NameImplTraits<'a>(&'a mut Generics);

impl VisitMut for NameImplTraits<'_> {
    fn visit_type_mut(&mut self, type_: &mut Type) {
        visit_type_mut(self, type_);
        if let Type::ImplTrait(anonymous) = type_ {
            let (name, bounds) = (format_ident!("Impl{}", self.0.params.len()), &anonymous.bounds);
            self.0.params.push(parse_quote!(#name: #bounds));
            *type_ = parse_quote!(#name);
        }
    }
}

fn has_no_floats(type_: &Type) -> bool {
    const NAMES: &str = "i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize bool char str String";
    matches!(peel(type_), Type::Path(path) if NAMES.split(' ').any(|name| path.path.is_ident(name)))
}

impl Parameter {
    fn new(
        index: usize,
        input: &FnArg,
        activity: Activity,
        generics: &mut Generics,
    ) -> Result<Self> {
        let (name, mut type_) = match input {
            FnArg::Receiver(receiver) => (receiver.self_token.into(), (*receiver.ty).clone()),
            FnArg::Typed(typed) => match &*typed.pat {
                Pat::Ident(pattern) => (pattern.ident.clone(), (*typed.ty).clone()),
                _ => (format_ident!("argument{index}"), (*typed.ty).clone()),
            },
        };
        NameImplTraits(generics).visit_type_mut(&mut type_);
        let passing = match peel(&type_) {
            Type::Reference(reference) => Passing::Reference {
                pointee: (*reference.elem).clone(),
                mutable: reference.mutability.is_some(),
            },
            Type::Ptr(pointer) => Passing::RawPointer { pointee: (*pointer.elem).clone() },
            _ => Passing::Value,
        };
        let parameter = Self { name, type_, passing, activity };
        let problem = if activity.kind == Kind::Const {
            return Ok(parameter);
        } else if has_no_floats(parameter.contents()) {
            "holds no floats; use `Const`"
        } else if activity.kind == Kind::Active && !matches!(parameter.passing, Passing::Value) {
            "is not passed by value; use `Duplicated`, which adds the gradient to a shadow"
        } else if activity.kind == Kind::Duplicated && is_float(&parameter.type_) {
            "is a float passed by value; use `Active`, which returns its gradient"
        } else {
            return Ok(parameter);
        };
        Err(Error::new(activity.span, format!("`{}` {problem}", parameter.name.unraw())))
    }

    /// The type of what has a shadow.
    pub fn contents(&self) -> &Type {
        match &self.passing {
            Passing::Value => &self.type_,
            Passing::Reference { pointee, .. } | Passing::RawPointer { pointee } => pointee,
        }
    }
}

fn is_float(type_: &Type) -> bool {
    matches!(peel(type_), Type::Path(path) if path.path.is_ident("f32") || path.path.is_ident("f64"))
}

fn parse_function(item: TokenStream) -> Result<ItemFn> {
    let function: ItemFn = syn::parse2(item.clone()).map_err(|error| {
        if mentions(&item, &["fn"]) && syn::parse2::<syn::Item>(item.clone()).is_err() {
            return error;
        }
        Error::new(Span::call_site(), "this attribute belongs on a function with a body")
    })?;
    if let Some(token) = function.sig.asyncness {
        let message =
            "an `async` function cannot be differentiated; move its arithmetic to a plain one";
        return Err(Error::new_spanned(token, message));
    }
    Ok(function)
}

/// Pairs the result with the activity that is left over after the arguments.
fn match_result(request: &Request, item: &ItemFn) -> Result<Option<(Type, Activity)>> {
    let count = item.sig.inputs.len();
    let type_ = match &item.sig.output {
        ReturnType::Type(_, type_) => Some(peel(type_)),
        ReturnType::Default => None,
    }
    .filter(|type_| !matches!(type_, Type::Tuple(tuple) if tuple.elems.is_empty()));
    let expected = format!(
        "`{}` needs {}: one for each argument{}",
        item.sig.ident,
        count + usize::from(type_.is_some()),
        if type_.is_some() { ", then one for the result" } else { ", and none for a result" }
    );
    let given = request.activities.len();
    if let Some(input) = item.sig.inputs.iter().nth(given) {
        return Err(Error::new_spanned(
            input,
            format!("this argument has no activity; {expected}"),
        ));
    }
    let too_many =
        |extra: &Activity| Error::new(extra.span, format!("too many activities; {expected}"));
    let (type_, activity) = match (type_, &request.activities[count..]) {
        (None, [] | [Activity { kind: Kind::Const, .. }]) => return Ok(None),
        (None, [extra, ..]) | (Some(_), [_, extra, ..]) => return Err(too_many(extra)),
        (Some(type_), []) => {
            return Err(Error::new_spanned(
                type_,
                format!("the result has no activity; {expected}"),
            ))
        }
        (Some(type_), [activity]) => (type_, *activity),
    };
    if matches!(type_, Type::Reference(_) | Type::Never(_)) || mentions(type_, &["impl"]) {
        let message = "a differentiated function must return a value of a type that has a name";
        return Err(Error::new_spanned(type_, message));
    }
    if activity.kind == Kind::Duplicated {
        let message = "a result has no shadow; use `Active`, which takes its seed";
        return Err(Error::new(activity.span, message));
    }
    if activity.kind != Kind::Const && has_no_floats(type_) {
        return Err(Error::new(activity.span, "the result holds no floats; use `Const`"));
    }
    Ok(Some((type_.clone(), activity)))
}

impl Function {
    pub fn new(request: Request, item: TokenStream) -> Result<Self> {
        let item = parse_function(item)?;
        if request.name == item.sig.ident {
            let message = "the derivative needs a name of its own";
            return Err(Error::new(request.name.span(), message));
        }
        let result = match_result(&request, &item)?;
        let mut generics = item.sig.generics.clone();
        let parameters: Vec<Parameter> = (item.sig.inputs.iter().zip(&request.activities))
            .enumerate()
            .map(|(index, (input, activity))| {
                Parameter::new(index, input, *activity, &mut generics)
            })
            .collect::<Result<_>>()?;
        for parameter in &parameters {
            if let (Type::TraitObject(object), false) = (
                peel(parameter.contents()),
                request.is_unsafe || parameter.activity.kind == Kind::Const,
            ) {
                let message = "the shadow of a trait object cannot be checked; make the function \
                               generic, or write `unsafe` before the name of the derivative";
                return Err(Error::new_spanned(object, message));
            }
        }
        Ok(Self { request, item, generics, parameters, result })
    }

    /// The generics of an `impl` block are out of sight, but its items are indented.
    pub fn scope(&self) -> Scope {
        let is_top_level = proc_macro::Span::call_site().column() == 1;
        let is_generic = !self.generics.params.is_empty() || self.is_associated();
        Scope { is_concrete: is_top_level && !is_generic }
    }

    fn is_associated(&self) -> bool {
        mentions(&self.item.sig, &["Self"]) || self.item.sig.receiver().is_some()
    }

    /// Whether the caller of the derivative has to keep promises.
    pub fn is_unsafe(&self) -> bool {
        self.request.is_unsafe
            || self.item.sig.unsafety.is_some()
            || self.parameters.iter().any(|parameter| {
                matches!(parameter.passing, Passing::RawPointer { .. })
                    && parameter.activity.kind != Kind::Const
            })
    }

    /// Whether a copy of the body does just what a call does.
    fn can_copy_body(&self) -> bool {
        const INERT: &[&str] = &[
            "autodiff",
            "autodiff_forward",
            "autodiff_reverse",
            "doc",
            "inline",
            "cold",
            "must_use",
            "allow",
            "expect",
            "warn",
            "deny",
        ];
        self.item.attrs.iter().all(|attribute| mentions(attribute.path(), INERT))
            && self.item.sig.unsafety.is_none()
            && !mentions(&self.item.block, &["static", "impl", "thread_local", "lazy_static"])
    }

    /// An expression that runs the function on `arguments`.
    ///
    /// An attribute cannot see whether it is in an `impl` block, and so whether the path is `f` or
    /// `Self::f`. Where the signature does not tell, the body is repeated instead.
    pub fn call(&self, arguments: &[Ident]) -> TokenStream {
        let signature = &self.item.sig;
        let is_associated = self.is_associated();
        if !is_associated && self.can_copy_body() {
            let patterns = signature.inputs.iter().filter_map(|input| match input {
                FnArg::Typed(typed) => Some(&typed.pat),
                FnArg::Receiver(_) => None,
            });
            let (output, body) = (&signature.output, &self.item.block);
            return quote! {{
                #[allow(warnings, clippy::all, clippy::pedantic)]
                let result = (move || #output { #(let #patterns = #arguments;)* #body })();
                result
            }};
        }
        let name = &signature.ident;
        let owner = is_associated.then(|| quote!(Self::));
        let generics = signature.generics.params.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(&parameter.ident),
            GenericParam::Const(parameter) => Some(&parameter.ident),
            GenericParam::Lifetime(_) => None,
        });
        let unsafety = signature.unsafety.map(|_| quote!(unsafe));
        quote!(#unsafety { #owner #name::<#(#generics),*>(#(#arguments),*) })
    }
}
