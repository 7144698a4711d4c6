//! Chooses, where a macro is expanded, how the shadow of a type is checked.
//!
//! `<Probe<T>>::item` is the inherent item if `T` is known to implement [`Shadow`], and otherwise
//! that of [`Fallback`]. So a struct of numbers needs no derive, even one of another crate.

use crate::shadow::{visit_plain, Mismatch, Shadow, Step};
use std::any::type_name;
use std::marker::PhantomData;
use std::mem::needs_drop;

/// Whether every `T` has the same shape. A type that owns a block needs dropping, and one with a
/// reference, an enum or a `bool` has invalid bit patterns, of which `Option` uses one.
pub const fn is_plain<T>() -> bool {
    !needs_drop::<T>() && size_of::<Option<T>>() > size_of::<T>()
}

pub struct Probe<T: ?Sized>(PhantomData<T>);

impl<T: Shadow + ?Sized> Probe<T> {
    pub const IS_CHECKED: bool = true;

    /// A [`Visit`](crate::shadow::Visit), with the requirements of one.
    #[allow(clippy::not_unsafe_ptr_arg_deref)]
    pub fn visit(primal: &T, shadow: *mut T, step: Step) -> Result<(), Mismatch> {
        // SAFETY: the caller of a `Visit` promises the same.
        unsafe { primal.visit(shadow, step) }
    }
}

pub trait Fallback<T> {
    const IS_CHECKED: bool = is_plain::<T>();

    /// As the inherent one, if `IS_CHECKED`.
    #[allow(clippy::not_unsafe_ptr_arg_deref)]
    fn visit(primal: &T, shadow: *mut T, step: Step) -> Result<(), Mismatch> {
        // `Option<&T>` has no invalid bit pattern left, so only a lifetime shows it.
        if matches!(step, Step::Check | Step::Zero) {
            let name = type_name::<T>();
            assert!(
                !name.bytes().any(|byte| matches!(byte, b'\'' | b'&' | b'*')),
                "the shadow of `{name}` cannot be checked, as it may point to other data"
            );
        }
        // SAFETY: a plain type has no invalid bit patterns.
        unsafe { visit_plain(primal, shadow, step) };
        Ok(())
    }
}

impl<T> Fallback<T> for Probe<T> {}
