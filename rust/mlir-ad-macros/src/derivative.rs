//! The function that an attribute adds. It checks the shadows, then makes a request for a root,
//! as the module `request` of `mlir-ad` describes.

use crate::function::{Function, Parameter, Passing};
use crate::request::{Activity, Kind, Mode};
use crate::shape::peel;
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Type};

const WAY_OUT: &str = "or write `unsafe` before the name of the derivative and give the shadow \
                       the lengths and capacities of its primal yourself";

/// A name that the user's code cannot see or hide.
fn local(name: impl AsRef<str>) -> Ident {
    Ident::new(name.as_ref(), Span::mixed_site())
}

fn private() -> TokenStream {
    quote!(::mlir_ad::__private)
}

fn marker(activity: Activity) -> TokenStream {
    let ad = private();
    match activity.kind {
        Kind::Const => quote!(&raw const #ad::CONST),
        _ => quote!(&raw const #ad::DUP),
    }
}

/// The pieces of the derivative, in the order in which they appear.
#[derive(Default)]
struct Pieces {
    inputs: Vec<TokenStream>,
    /// The type and value of each thing that is returned.
    outputs: Vec<(TokenStream, TokenStream)>,
    /// Statements that may panic, and write nothing.
    checks: TokenStream,
    setup: TokenStream,
    /// The root's parameters with their types, and the arguments that it makes of them.
    root_inputs: Vec<(Ident, TokenStream)>,
    arguments: Vec<(Ident, TokenStream)>,
    /// Statements of the root, before the arguments are made and after the call.
    root_entry: TokenStream,
    root_exit: TokenStream,
    operands: Vec<TokenStream>,
    /// For each parameter that the root has in LLVM IR, the user's name for it.
    labels: Vec<String>,
    /// Statements that take `step` on the shadows that the request may have changed.
    epilogue: TokenStream,
    /// Statements for after a request that has returned.
    completion: TokenStream,
}

struct Builder<'a> {
    function: &'a Function,
    pieces: Pieces,
}

impl Builder<'_> {
    fn lanes(&self, stem: &str) -> Vec<Ident> {
        match self.function.request.width {
            1 => vec![local(stem)],
            width => (0..width).map(|lane| local(format!("{stem}_{lane}"))).collect(),
        }
    }

    /// None if the shapes are the caller's promise.
    fn visitor(&self, type_: &Type) -> Option<TokenStream> {
        (!self.function.request.is_unsafe).then(|| self.function.scope().visitor(type_, WAY_OUT))
    }

    /// One value, or an array of them if there are several lanes.
    fn output(&mut self, type_: &Type, values: &[TokenStream]) {
        let count = values.len();
        self.pieces.outputs.push(match values {
            [value] => (quote!(#type_), value.clone()),
            _ => (quote!([#type_; #count]), quote!([#(#values),*])),
        });
    }

    fn add_parameter(&mut self, index: usize, parameter: &Parameter) {
        let Parameter { name, type_, activity, .. } = parameter;
        let contents = parameter.contents();
        let shadow_type = match (activity.kind, &parameter.passing) {
            (Kind::Const | Kind::Active, _) => None,
            (Kind::Dual, _) => Some(quote!(#type_)),
            (Kind::Duplicated, Passing::RawPointer { .. }) => Some(quote!(*mut #contents)),
            (Kind::Duplicated, _) => Some(quote!(&mut #contents)),
        };
        self.pieces.inputs.push(quote!(#name: #type_));
        let shadows = match activity.kind {
            Kind::Const => Vec::new(),
            _ => self.lanes(&format!("d_{}", name.unraw())),
        };
        if let Some(shadow_type) = shadow_type {
            self.pieces.inputs.extend(shadows.iter().map(|shadow| quote!(#shadow: #shadow_type)));
        }

        let slot = local(format!("slot{index}"));
        let is_slice = matches!(parameter.passing, Passing::Reference { .. })
            && matches!(peel(contents), Type::Slice(_));
        self.pieces.operands.push(marker(*activity));
        let argument = match (activity.kind, &parameter.passing) {
            (Kind::Const, _) if !is_slice => self.move_value(parameter, &slot, &[]),
            (Kind::Dual, Passing::Value) => self.move_value(parameter, &slot, &shadows),
            (_, Passing::Value) => self.clone_value(parameter, &slot, &shadows),
            _ => self.pass_pointer(parameter, &slot, &shadows, is_slice),
        };
        let is_split = is_slice
            || (activity.kind != Kind::Const && !matches!(parameter.passing, Passing::Value));
        self.pieces.labels.extend(vec![name.unraw().to_string(); 1 + usize::from(is_split)]);
        let argument = self.stage(parameter, &slot, &shadows, argument);
        self.pieces.arguments.push((local(format!("value{index}")), argument));
    }

    /// In reverse mode, the function may get a copy in the place of a `&mut` argument.
    fn stage(
        &mut self,
        parameter: &Parameter,
        slot: &Ident,
        shadows: &[Ident],
        argument: TokenStream,
    ) -> TokenStream {
        let (Kind::Duplicated, Passing::Reference { pointee, mutable: true }, Some(visit)) =
            (parameter.activity.kind, &parameter.passing, self.visitor(parameter.contents()))
        else {
            return argument;
        };
        let ad = private();
        let [staged, handover] = ["staged", "handover"].map(|end| local(format!("{slot}_{end}")));
        let pieces = &mut self.pieces;
        pieces.setup.extend(quote!(let mut #handover = #ad::Handover::<#pointee>::uninit();));
        pieces.operands.extend([quote!(&raw const #ad::CONST), quote!(&raw mut #handover)]);
        pieces.labels.push(String::new());
        pieces.root_inputs.push((handover.clone(), quote!(&mut #ad::Handover<#pointee>)));
        pieces.root_entry.extend(quote!(let mut #staged = #ad::Staged::new(#argument, #visit);));
        pieces.root_exit.extend(quote!(#staged.finish(#handover, #visit);));
        pieces.completion.extend(quote! {
            unsafe { #ad::commit(#handover, #slot, &[#(#shadows),*], #visit) };
        });
        quote!(#staged.get())
    }

    /// The root takes the value, and with it its tangents, out of a slot.
    fn move_value(
        &mut self,
        parameter: &Parameter,
        slot: &Ident,
        shadows: &[Ident],
    ) -> TokenStream {
        let (ad, Parameter { name, type_, .. }) = (private(), parameter);
        let (label, visit) = (name.unraw().to_string(), self.visitor(type_));
        let pieces = &mut self.pieces;
        pieces.setup.extend(quote!(let mut #slot = ::core::mem::ManuallyDrop::new(#name);));
        pieces.operands.push(quote!(&raw mut #slot));
        for shadow in shadows {
            pieces.setup.extend(quote!(let mut #shadow = ::core::mem::ManuallyDrop::new(#shadow);));
            if let Some(visit) = &visit {
                pieces.checks.extend(quote!(#ad::check(#label, &#name, &#shadow, #visit);));
                pieces
                    .setup
                    .extend(quote!(let _ = (#visit)(&*#slot, &raw mut *#shadow, #ad::Step::Fit);));
            }
            pieces.operands.push(quote!(&raw mut #shadow));
        }
        pieces.root_inputs.push((slot.clone(), quote!(&mut ::core::mem::ManuallyDrop<#type_>)));
        quote!(unsafe { ::core::mem::ManuallyDrop::take(#slot) })
    }

    /// Dropping a value frees its shadow too, so to keep the gradient the function gets a clone.
    fn clone_value(
        &mut self,
        parameter: &Parameter,
        slot: &Ident,
        shadows: &[Ident],
    ) -> TokenStream {
        let (ad, Parameter { name, type_, activity, .. }) = (private(), parameter);
        let label = name.unraw().to_string();
        self.pieces.operands.push(quote!(&raw const #name));
        for shadow in shadows {
            if activity.kind == Kind::Active {
                let visit =
                    self.function.scope().visitor(type_, "or pass a reference as `Duplicated`");
                self.pieces.setup.extend(quote!(let mut #shadow = #ad::zeroed(&#name, #visit);));
                self.pieces.operands.push(quote!(&raw mut #shadow));
                continue;
            }
            if let Some(visit) = self.visitor(type_) {
                self.pieces.checks.extend(quote!(#ad::check(#label, &#name, &*#shadow, #visit);));
            }
            self.pieces.operands.push(quote!(&raw mut *#shadow));
        }
        if activity.kind == Kind::Active {
            self.output(type_, &shadows.iter().map(|shadow| quote!(#shadow)).collect::<Vec<_>>());
        }
        self.pieces.root_inputs.push((slot.clone(), quote!(&#type_)));
        quote_spanned!(type_.span()=> <#type_ as ::core::clone::Clone>::clone(#slot))
    }

    /// A pointer travels as its address, which has shadows, and its metadata.
    fn pass_pointer(
        &mut self,
        parameter: &Parameter,
        slot: &Ident,
        shadows: &[Ident],
        is_slice: bool,
    ) -> TokenStream {
        let (ad, Parameter { name, type_, .. }) = (private(), parameter);
        let contents = parameter.contents();
        let writes_shadows = self.function.request.mode == Mode::Reverse;
        let mutable = match parameter.passing {
            Passing::Reference { mutable, .. } => Some(mutable),
            _ => None,
        };
        let pointer = |name: &Ident, written: bool| match mutable {
            Some(_) if written => quote!(&raw mut *#name),
            Some(_) => quote!((&raw const *#name).cast_mut()),
            None => quote!(#name as *mut #contents),
        };
        let is_written = mutable == Some(true);
        let visit = self.visitor(contents).filter(|_| mutable.is_some());
        let (label, step) = (name.unraw().to_string(), local("step"));
        let pieces = &mut self.pieces;

        let primal = pointer(name, is_written);
        pieces.setup.extend(quote!(let #slot: *mut #contents = #primal;));
        pieces.operands.push(quote!(#slot.cast::<u8>()));
        for shadow in shadows {
            if let Some(visit) = &visit {
                pieces.checks.extend(quote!(#ad::check(#label, &*#name, &*#shadow, #visit);));
                if !writes_shadows && !is_written {
                    let copy = local("copy");
                    pieces.setup.extend(quote! {
                        let #copy = #ad::copy_if_same(#name, #shadow, #visit);
                        let #shadow = #copy.as_deref().unwrap_or(#shadow);
                    });
                }
            }
            let address = pointer(shadow, is_written || writes_shadows);
            pieces.setup.extend(quote!(let #shadow: *mut #contents = #address;));
            pieces.operands.push(quote!(#shadow.cast::<u8>()));
            if let (Some(visit), true) = (&visit, is_written) {
                let take = |step| quote!(let _ = (#visit)(unsafe { &*#slot }, #shadow, #step););
                pieces.setup.extend(take(quote!(#ad::Step::Fit)));
                pieces.epilogue.extend(take(quote!(#step)));
            }
        }
        pieces.operands.push(quote!(#ad::metadata(#slot)));

        // As a slice, it keeps what rustc knows about aliasing.
        if is_slice {
            pieces.root_inputs.push((slot.clone(), quote!(#type_)));
            return quote!(#slot);
        }
        let metadata = local(format!("{slot}_metadata"));
        let (data_type, data) = if is_written {
            (quote!(#ad::Exclusive), quote!(#slot.as_mut_ptr()))
        } else {
            (quote!(*mut u8), quote!(#slot))
        };
        pieces.root_inputs.extend([(slot.clone(), data_type), (metadata.clone(), quote!(usize))]);
        let whole = quote!(#ad::assemble::<#contents>(#data, #metadata));
        match mutable {
            Some(true) => quote!(unsafe { &mut *#whole }),
            Some(false) => quote!(unsafe { &*#whole }),
            None => quote!(unsafe { #whole as #type_ }),
        }
    }

    /// The root writes the result to a slot, whose shadows are the seeds or the tangents.
    fn add_result(&mut self, type_: &Type, activity: Activity) {
        let (ad, result) = (private(), local("result"));
        let slot = quote!(::core::mem::MaybeUninit::<#type_>);
        let shadows = match activity.kind {
            Kind::Const => Vec::new(),
            Kind::Dual => self.lanes("tangent"),
            _ => self.lanes("seed"),
        };
        let visit = self.visitor(type_);
        let pieces = &mut self.pieces;
        pieces.root_inputs.push((result.clone(), quote!(&mut #slot)));
        pieces.setup.extend(quote!(let mut #result = #slot::uninit();));
        pieces.operands.extend([marker(activity), quote!(&raw mut #result)]);
        pieces.operands.extend(shadows.iter().map(|shadow| quote!(&raw mut #shadow)));
        pieces.completion.extend(quote!(let #result = unsafe { #result.assume_init() };));
        let mut values = if activity.only { Vec::new() } else { vec![quote!(#result)] };

        if activity.kind == Kind::Active {
            pieces.inputs.extend(shadows.iter().map(|seed| quote!(#seed: #type_)));
            pieces.setup.extend(quote!(#(let mut #shadows = #shadows;)*));
            let message = "an `Active` result must be plain numbers, as its seed is made before \
                           its shape is known; write it to a `Duplicated` `&mut` argument instead";
            pieces.checks.extend(self.function.scope().assert_at(
                type_,
                quote!(#ad::is_plain::<#type_>()),
                message,
            ));
        } else {
            for shadow in &shadows {
                pieces.setup.extend(quote!(let mut #shadow = #slot::zeroed();));
                pieces.completion.extend(visit.iter().map(|visit| {
                    quote!(let _ = (#visit)(&#result, #shadow.as_mut_ptr(), #ad::Step::Repair);)
                }));
                values.push(quote!(unsafe { #shadow.assume_init() }));
            }
        }
        let gradients = std::mem::take(&mut pieces.outputs);
        if self.function.request.width == 1 {
            values.chunks(1).for_each(|value| self.output(type_, value));
        } else if !values.is_empty() {
            self.output(type_, &values);
        }
        self.pieces.outputs.extend(gradients);
    }

    fn root(&self) -> TokenStream {
        let (inputs, types): (Vec<_>, Vec<_>) = self.pieces.root_inputs.iter().cloned().unzip();
        let (names, values): (Vec<_>, Vec<_>) = self.pieces.arguments.iter().cloned().unzip();
        let mut call = self.function.call(&names);
        if self.function.result.is_some() {
            let result = local("result");
            call = quote!(#result.write(#call));
        }
        // A staged copy does not live as long as a named lifetime.
        let own_types = self.function.parameters.iter().map(|parameter| match &parameter.passing {
            Passing::Reference { pointee, mutable: true } => quote!(&mut #pointee),
            _ => parameter.type_.to_token_stream(),
        });
        let (ad, name) = (private(), self.function.item.sig.ident.unraw());
        let Pieces { root_entry, root_exit, .. } = &self.pieces;
        let description = format!("{name},{}\0", self.pieces.labels.join(","));
        quote! {
            (|#(#inputs),*| {
                #ad::describe(#description.as_ptr());
                #root_entry
                #(let #names: #own_types = #values;)*
                #call;
                #root_exit
            }) as fn(#(#types),*)
        }
    }

    fn finish(self) -> TokenStream {
        let (ad, root) = (private(), self.root());
        let Function { request, item, generics, .. } = self.function;
        let Pieces { inputs, outputs, checks, setup, operands, epilogue, completion, .. } =
            self.pieces;
        let (types, values): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        let (output, value) = match (&types[..], &values[..]) {
            ([], _) => (quote!(), quote!()),
            ([type_], [value]) => (quote!(-> #type_), value.clone()),
            _ => (quote!(-> (#(#types),*)), quote!((#(#values),*))),
        };
        let (entry, mode) = match request.mode {
            Mode::Forward => (quote!(#ad::forward), "forward"),
            Mode::Reverse => (quote!(#ad::reverse), "reverse"),
        };
        let mut documentation = format!("The {mode} derivative of `{}`.", item.sig.ident);
        let unsafety = self.function.is_unsafe().then(|| {
            documentation +=
                "\n\n# Safety\nEach shadow must have the shape of its primal, and the \
                              call must be valid for the function itself.";
            quote!(unsafe)
        });
        let (visibility, name, width) = (&item.vis, &request.name, request.width);
        let bounds = &generics.where_clause;
        let [root_name, guard, step] = ["root", "guard", "step"].map(local);
        quote! {
            #[doc = #documentation]
            #[track_caller]
            #[allow(clippy::too_many_arguments, clippy::type_complexity, clippy::ptr_arg)]
            #[allow(clippy::needless_arbitrary_self_type)]
            #visibility #unsafety fn #name #generics(#(#inputs),*) #output #bounds {
                let #root_name = #root;
                #checks
                #setup
                let #guard = #ad::Epilogue::new(|#step| { #epilogue });
                unsafe { #entry(#root_name as *const (), &raw const #ad::WIDTH, #width, #(#operands),*) };
                #guard.finish();
                #completion
                #value
            }
        }
    }
}

pub fn expand(function: &Function) -> TokenStream {
    let mut builder = Builder { function, pieces: Pieces::default() };
    for (index, parameter) in function.parameters.iter().enumerate() {
        builder.add_parameter(index, parameter);
    }
    if let Some((type_, activity)) = &function.result {
        builder.add_result(type_, *activity);
    }
    builder.finish()
}
