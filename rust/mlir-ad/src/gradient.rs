//! The gradient of a closure, with no shadows or seeds to set up.

use crate::request::{assemble, describe, metadata, reverse, CONST, DUP};
use crate::Shadow;
use std::mem::{ManuallyDrop, MaybeUninit};

/// The result of a function that has a gradient: `f32` or `f64`.
pub trait Float: Copy + sealed::Sealed {}
impl Float for f32 {}
impl Float for f64 {}

mod sealed {
    pub trait Sealed: From<f32> {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// What [`gradient`] differentiates with respect to. `#[derive(Shadow)]` implements it too.
///
/// # Safety
/// The two views that [`views`](Input::views) gives must have the same shape.
#[diagnostic::on_unimplemented(
    message = "`gradient` cannot make a gradient for `{Self}`",
    note = "pass a float, a slice, an array, a `Vec`, a tuple, or a type with `#[derive(mlir_ad::Shadow)]`"
)]
pub unsafe trait Input {
    /// What the function takes a reference to: a slice for any sequence, and otherwise `Self`.
    type View: ?Sized;
    /// A `Vec` for a slice, and otherwise `Self`.
    type Gradient;

    #[doc(hidden)]
    fn zero(&self) -> Self::Gradient;
    #[doc(hidden)]
    fn views<'a>(&'a self, zero: &'a mut Self::Gradient) -> (&'a Self::View, &'a mut Self::View);
}

macro_rules! inputs {
    ($([$($generics:tt)*] $type:ty => $view:ty;)*) => {$(
        // SAFETY: `zeroed` keeps the shape.
        unsafe impl<$($generics)*> Input for $type {
            type View = $view;
            type Gradient = Self;

            fn zero(&self) -> Self {
                self.zeroed()
            }
            fn views<'a>(&'a self, zero: &'a mut Self) -> (&'a $view, &'a mut $view) {
                (self, zero)
            }
        }
    )*};
}
inputs! {
    [] f32 => f32;
    [] f64 => f64;
    [T: Shadow] Vec<T> => [T];
    [T: Shadow, const N: usize] [T; N] => [T];
    [T: Shadow + ?Sized] Box<T> => T;
    [A: Shadow, B: Shadow] (A, B) => Self;
    [A: Shadow, B: Shadow, C: Shadow] (A, B, C) => Self;
    [A: Shadow, B: Shadow, C: Shadow, D: Shadow] (A, B, C, D) => Self;
}

// SAFETY: `zeroed` keeps the shape of each element.
unsafe impl<T: Shadow> Input for [T] {
    type View = [T];
    type Gradient = Vec<T>;

    fn zero(&self) -> Vec<T> {
        self.iter().map(T::zeroed).collect()
    }
    fn views<'a>(&'a self, zero: &'a mut Vec<T>) -> (&'a [T], &'a mut [T]) {
        (self, zero)
    }
}

// SAFETY: the views are those of `X`.
unsafe impl<X: Input + ?Sized> Input for &X {
    type View = X::View;
    type Gradient = X::Gradient;

    fn zero(&self) -> X::Gradient {
        X::zero(self)
    }
    fn views<'a>(&'a self, zero: &'a mut X::Gradient) -> (&'a X::View, &'a mut X::View) {
        X::views(self, zero)
    }
}

/// The gradient of `f` at `x`, in the shape of `x`. What `f` captures is constant.
///
/// ```
/// let weight = 2.0;
/// assert_eq!(mlir_ad::gradient(|x| weight * x[0] * x[1], &[3.0, 4.0]), [8.0, 6.0]);
/// ```
pub fn gradient<X: Input + ?Sized, R: Float>(f: impl FnOnce(&X::View) -> R, x: &X) -> X::Gradient {
    value_and_gradient(f, x).1
}

/// `f(x)` and its [`gradient`], from one run of `f`.
pub fn value_and_gradient<X, R, F>(f: F, x: &X) -> (R, X::Gradient)
where
    X: Input + ?Sized,
    R: Float,
    F: FnOnce(&X::View) -> R,
{
    let root: fn(&mut ManuallyDrop<F>, *mut u8, usize, &mut MaybeUninit<R>) =
        |f, data, metadata, result| {
            describe(c"the closure,captures,x".as_ptr().cast());
            // SAFETY: the request below runs this once, on the parts of a view.
            let (f, x) = unsafe { (ManuallyDrop::take(f), &*assemble(data, metadata)) };
            result.write(f(x));
        };
    let mut gradient = x.zero();
    let (primal, shadow) = x.views(&mut gradient);
    let mut f = ManuallyDrop::new(f);
    let (mut result, mut seed) = (MaybeUninit::<R>::uninit(), R::from(1.0));
    // SAFETY: the operands match the root, which writes the result, and the shadow has the shape
    // of its primal.
    unsafe {
        reverse(
            root as *const (),
            &raw const CONST,
            &raw mut f,
            &raw const DUP,
            (&raw const *primal).cast::<u8>(),
            (&raw mut *shadow).cast::<u8>(),
            metadata(primal),
            &raw const DUP,
            &raw mut result,
            &raw mut seed,
        );
        (result.assume_init(), gradient)
    }
}
