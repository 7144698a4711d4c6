//! Reverse mode for a `&mut` argument that owns memory.
//!
//! Seeds and gradients are in the blocks that a shadow has before the call, while the function may
//! replace, grow or exchange the primal's blocks. So it works on a copy, whose final numbers are
//! written back by position. After the request the copy takes the argument's place.

use crate::shadow::{boxed, Step, Visit};
use std::mem::{needs_drop, MaybeUninit};

/// Where the root leaves the copy, if it made one.
pub type Handover<T> = MaybeUninit<Option<Box<T>>>;

/// An argument, inside the root.
pub struct Staged<'a, T: ?Sized> {
    argument: &'a mut T,
    copy: Option<Box<T>>,
}

impl<'a, T: ?Sized> Staged<'a, T> {
    pub fn new(argument: &'a mut T, visit: impl Visit<T>) -> Self {
        let copy = if const { needs_drop::<T>() } {
            Some(boxed(argument, visit, Step::Copy))
        } else {
            None
        };
        Self { argument, copy }
    }

    /// What the function gets.
    pub fn get(&mut self) -> &mut T {
        match &mut self.copy {
            Some(copy) if const { needs_drop::<T>() } => copy,
            _ => self.argument,
        }
    }

    pub fn finish(self, handover: &mut Handover<T>, visit: impl Visit<T>) {
        if let Some(copy) = &self.copy {
            let _ = visit(copy, self.argument, Step::Assign);
        }
        handover.write(self.copy);
    }
}

/// # Safety
/// `place` must be valid, and as large as `value`.
#[allow(clippy::boxed_local)] // The value may be unsized.
unsafe fn replace<T: ?Sized>(place: *mut T, mut value: Box<T>) {
    let (bytes, count) = ((&raw mut *value).cast::<MaybeUninit<u8>>(), size_of_val(&*value));
    // SAFETY: the two values change places, and the box then drops the old one.
    unsafe { std::ptr::swap_nonoverlapping(place.cast(), bytes, count) };
}

/// Puts the copy in the place of the argument, and gives the shadows its shape.
///
/// # Safety
/// The root must have finished with `handover`, for this argument and these valid shadows.
pub unsafe fn commit<T: ?Sized>(
    handover: Handover<T>,
    argument: *mut T,
    shadows: &[*mut T],
    visit: impl Visit<T>,
) {
    // SAFETY: a function cannot change the size of what a reference points to.
    unsafe {
        let Some(copy) = handover.assume_init() else { return };
        for &shadow in shadows {
            if visit(&copy, shadow, Step::Check).is_err() {
                let mut reshaped = boxed(&*copy, visit, Step::Zero);
                let _ = visit(&*shadow, &raw mut *reshaped, Step::Assign);
                replace(shadow, reshaped);
            }
        }
        replace(argument, copy);
    }
}
