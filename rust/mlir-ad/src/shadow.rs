//! The types whose shadows can be made and checked.
//!
//! A derivative addresses a shadow with its primal's lengths, and frees it with its primal's
//! capacities. Safe code may therefore only pass a shadow that has been compared with its primal.

use std::any::type_name;
use std::marker::PhantomData;
use std::mem::{needs_drop, MaybeUninit};
use std::ptr::{copy_nonoverlapping, slice_from_raw_parts_mut};

/// A type that can be its own shadow: a second value of the same shape, whose floats are
/// derivatives. Derive it for your own structs and enums.
///
/// # Safety
/// Only the derive may implement it.
#[diagnostic::on_unimplemented(
    message = "the shape of a shadow of `{Self}` cannot be checked",
    note = "add `#[derive(mlir_ad::Shadow)]` to your own types"
)]
pub unsafe trait Shadow {
    /// Takes `step` on each part of `shadow`.
    ///
    /// # Safety
    /// `shadow` must be as the step requires.
    #[doc(hidden)]
    unsafe fn visit(&self, shadow: *mut Self, step: Step) -> Result<(), Mismatch>;

    /// A value of the same shape, with every number zero.
    ///
    /// ```
    /// use mlir_ad::Shadow;
    /// assert_eq!(vec![vec![1.0], vec![2.0, 3.0]].zeroed(), [vec![0.0], vec![0.0, 0.0]]);
    /// ```
    #[must_use]
    fn zeroed(&self) -> Self
    where
        Self: Sized,
    {
        // SAFETY: `zeroed` passes room for a `Self`.
        zeroed(self, |primal: &Self, shadow, step| unsafe { primal.visit(shadow, step) })
    }
}

/// What a walk over a primal does to its shadow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Compares the shapes, and writes nothing. No other step fails.
    Check,
    /// Gives the vectors of a checked shadow the capacities of their primals.
    Fit,
    /// After a request: replaces the blocks that the shadow shares with its primal, as it does
    /// where they hold only constants.
    Repair,
    /// After a panic, whose cleanups the shadow has missed: leaks whatever may be owned twice.
    Abandon,
    /// Initialises the shadow with zeros.
    Zero,
    /// Initialises the shadow with the primal's numbers.
    Copy,
    /// Copies the numbers for which a valid shadow, of any shape, has a place.
    Assign,
}

impl Step {
    /// Whether the shadow is not valid before the step.
    pub fn initialises(self) -> bool {
        matches!(self, Step::Zero | Step::Copy)
    }

    /// The step for a part of the shadow that has to be made anew.
    pub fn afresh(self) -> Step {
        if self == Step::Copy {
            Step::Copy
        } else {
            Step::Zero
        }
    }

    /// Makes the variant of an enum's shadow that of `primal`, and gives the step for its fields.
    ///
    /// # Safety
    /// As for [`Shadow::visit`]. If this overwrites the shadow, its fields are copies that own
    /// nothing until the returned step has been taken.
    pub unsafe fn enter_enum<T>(self, primal: &T, shadow: *mut T) -> Result<Step, Mismatch> {
        use std::mem::discriminant;
        // SAFETY: a shadow is valid unless the step initialises it.
        if !self.initialises() && discriminant(primal) == discriminant(unsafe { &*shadow }) {
            return Ok(self);
        }
        match self {
            Step::Check => return Err(Mismatch::Variant(type_name::<T>())),
            Step::Assign => return Ok(self),
            _ => {}
        }
        // SAFETY: the other steps may write.
        unsafe { copy_nonoverlapping(primal, shadow, 1) };
        Ok(self.afresh())
    }
}

/// How a shadow differs from its primal.
pub enum Mismatch {
    Length { primal: usize, shadow: usize },
    Variant(&'static str),
}

/// [`Shadow::visit`] as a value, with the same requirements.
pub trait Visit<T: ?Sized>: Copy + Fn(&T, *mut T, Step) -> Result<(), Mismatch> {}
impl<T: ?Sized, F: Copy + Fn(&T, *mut T, Step) -> Result<(), Mismatch>> Visit<T> for F {}

fn visitor<T: Shadow + ?Sized>() -> impl Visit<T> {
    // SAFETY: the caller of a `Visit` promises the same.
    |primal: &T, shadow, step| unsafe { primal.visit(shadow, step) }
}

pub fn zeroed<T>(primal: &T, visit: impl Visit<T>) -> T {
    let mut shadow = MaybeUninit::uninit();
    let _ = visit(primal, shadow.as_mut_ptr(), Step::Zero);
    // SAFETY: the step has initialised it.
    unsafe { shadow.assume_init() }
}

pub fn visit_slice<T>(element: impl Visit<T>) -> impl Visit<[T]> {
    move |primal: &[T], shadow: *mut [T], step| {
        let step = match step {
            Step::Check if primal.len() != shadow.len() => {
                let (primal, shadow) = (primal.len(), shadow.len());
                return Err(Mismatch::Length { primal, shadow });
            }
            Step::Fit | Step::Repair | Step::Abandon if !needs_drop::<T>() => return Ok(()),
            // A sort that panics may leave an element in two places.
            Step::Abandon => Step::Zero,
            _ => step,
        };
        for (index, item) in primal.iter().take(shadow.len()).enumerate() {
            element(item, shadow.cast::<T>().wrapping_add(index), step)?;
        }
        Ok(())
    }
}

/// An empty vector whose block has room for exactly `capacity` elements.
fn with_exact_capacity<T>(capacity: usize) -> Vec<T> {
    let vector = Vec::with_capacity(capacity);
    assert!(size_of::<T>() == 0 || vector.capacity() == capacity);
    vector
}

/// The analysis may take a length or a capacity for a float, and leave zero in the shadow. A
/// shadow's block is as large as its primal's all the same.
///
/// # Safety
/// A request must have returned, with `shadow` as the shadow of `primal`.
unsafe fn restore_counts<T>(primal: &Vec<T>, shadow: *mut Vec<T>) {
    // SAFETY: the block is used only if it is the shadow's own: not null, dangling or shared.
    unsafe {
        let (block, capacity) = ((*shadow).as_mut_ptr(), (*shadow).capacity());
        if std::hint::black_box(block.addr()) > align_of::<T>()
            && block.cast_const() != primal.as_ptr()
            && primal.capacity() != 0
            && (capacity == 0 || capacity == primal.capacity())
        {
            shadow.write(Vec::from_raw_parts(block, primal.len(), primal.capacity()));
        }
    }
}

pub fn visit_vec<T>(element: impl Visit<T>) -> impl Visit<Vec<T>> {
    // SAFETY: the shadow is read only if the step says that it is valid, and written only if the
    // step is not `Check`.
    move |primal: &Vec<T>, shadow: *mut Vec<T>, mut step: Step| unsafe {
        if step == Step::Check {
            let elements = (&raw const (&*shadow)[..]).cast_mut();
            return visit_slice(element)(primal, elements, step);
        }
        if step == Step::Assign {
            return visit_slice(element)(primal, (*shadow).as_mut_slice(), step);
        }
        if step == Step::Repair {
            restore_counts(primal, shadow);
        }
        if step == Step::Fit {
            if (*shadow).capacity() != primal.capacity() {
                let mut fitted = with_exact_capacity(primal.capacity());
                fitted.append(&mut *shadow);
                *shadow = fitted;
            }
        } else if step.initialises()
            || primal.capacity() == 0
            || (*shadow).capacity() != primal.capacity()
            || (*shadow).as_ptr() == primal.as_ptr()
        {
            shadow.write(with_exact_capacity(primal.capacity()));
            step = step.afresh();
        } else if (*shadow).len() != primal.len() {
            step = Step::Zero;
        }
        let elements = slice_from_raw_parts_mut((*shadow).as_mut_ptr(), primal.len());
        let result = visit_slice(element)(primal, elements, step);
        (*shadow).set_len(primal.len());
        result
    }
}

/// Takes a step on a value that owns nothing, and for which all zero bits are valid.
///
/// # Safety
/// As for [`Shadow::visit`].
pub(crate) unsafe fn visit_plain<T>(primal: &T, shadow: *mut T, step: Step) {
    // SAFETY: these steps may write.
    match step {
        Step::Zero => unsafe { shadow.write_bytes(0, 1) },
        Step::Copy | Step::Assign => unsafe { copy_nonoverlapping(primal, shadow, 1) },
        _ => {}
    }
}

/// Implements `Shadow` with a body that has the requirements of `visit`.
macro_rules! shadow {
    ([$($generics:tt)*] $type:ty, |$primal:pat_param, $shadow:pat_param, $step:pat_param| $body:expr) => {
        // SAFETY: each body visits everything that the type owns.
        unsafe impl<$($generics)*> Shadow for $type {
            #[inline]
            #[allow(unused_unsafe)]
            unsafe fn visit(&self, shadow: *mut Self, step: Step) -> Result<(), Mismatch> {
                let ($primal, $shadow, $step) = (self, shadow, step);
                unsafe { $body }
            }
        }
    };
}

macro_rules! scalars {
    ($($type:ty)*) => {$(
        shadow!([] $type, |primal, shadow, step| {
            match step {
                Step::Zero => shadow.write(<$type>::default()),
                Step::Copy | Step::Assign => shadow.write(*primal),
                _ => {}
            }
            Ok(())
        });
    )*};
}
scalars!(f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize bool char);
scalars!(());

macro_rules! tuples {
    ($(($($name:ident $index:tt)*))*) => {$(
        shadow!([$($name: Shadow),*] ($($name,)*), |primal, shadow, step| {
            $(primal.$index.visit(&raw mut (*shadow).$index, step)?;)*
            Ok(())
        });
    )*};
}
tuples!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4));
tuples!((A 0 B 1 C 2 D 3 E 4 F 5));

shadow!([T: ?Sized] PhantomData<T>, |_, _, _| Ok(()));
shadow!([T: Shadow] [T], |primal, shadow, step| visit_slice(visitor())(primal, shadow, step));
shadow!([T: Shadow, const N: usize] [T; N], |primal, shadow, step| primal[..].visit(shadow, step));
shadow!([T: Shadow] Vec<T>, |primal, shadow, step| visit_vec(visitor())(primal, shadow, step));

shadow!([] & str, |primal, shadow, step| {
    if step == Step::Check {
        return primal.as_bytes().visit((&raw const *(*shadow).as_bytes()).cast_mut(), step);
    }
    shadow.write(*primal);
    Ok(())
});

shadow!([] String, |primal, shadow, step| {
    if step == Step::Check {
        return primal.as_bytes().visit((&raw const *(*shadow).as_bytes()).cast_mut(), step);
    }
    if step == Step::Assign {
        return Ok(());
    }
    // Formatting writes only to the primal, so a shadow may not even hold valid text.
    let owns_block = step == Step::Fit
        || (!step.initialises()
            && primal.capacity() != 0
            && (*shadow).capacity() == primal.capacity()
            && (*shadow).as_ptr() != primal.as_ptr());
    if owns_block {
        shadow.drop_in_place();
    }
    let mut text = String::with_capacity(primal.capacity());
    text.push_str(primal);
    shadow.write(text);
    Ok(())
});

shadow!([T: Shadow + ?Sized] Box<T>, |primal, shadow, step| {
    let primal: &T = primal;
    if step == Step::Check {
        return primal.visit((&raw const **shadow).cast_mut(), step);
    }
    let is_shared = || size_of_val(primal) != 0 && std::ptr::addr_eq(primal, &raw const **shadow);
    let is_stale = step == Step::Abandon && size_of_val(primal) != size_of_val::<T>(&**shadow);
    if !step.initialises() && !is_shared() && !is_stale {
        return primal.visit(&raw mut **shadow, step);
    }
    shadow.write(boxed(primal, visitor(), step.afresh()));
    Ok(())
});

/// Takes a step on a field of an enum that `enter_enum` has readied.
macro_rules! variant {
    ($variant:ident, $primal:ident, $shadow:ident, $step:ident) => {
        if let ($variant(primal), Step::Check, $variant(shadow)) = ($primal, $step, &*$shadow) {
            return primal.visit((&raw const *shadow).cast_mut(), $step);
        } else if let $variant(primal) = $primal {
            if let $variant(shadow) = &mut *$shadow {
                return primal.visit(shadow, $step);
            }
        }
    };
}

shadow!([T: Shadow] Option<T>, |primal, shadow, step| {
    let step = step.enter_enum(primal, shadow)?;
    variant!(Some, primal, shadow, step);
    Ok(())
});

shadow!([T: Shadow, E: Shadow] Result<T, E>, |primal, shadow, step| {
    let step = step.enter_enum(primal, shadow)?;
    variant!(Ok, primal, shadow, step);
    variant!(Err, primal, shadow, step);
    Ok(())
});

/// A new shadow on the heap, from a step that initialises.
pub(crate) fn boxed<T: ?Sized>(primal: &T, visit: impl Visit<T>, step: Step) -> Box<T> {
    use crate::request::{assemble, metadata};
    use std::alloc::{alloc, handle_alloc_error, Layout};
    let layout = Layout::for_value(primal);
    // SAFETY: the allocator gets no empty layout, and the step initialises all of the block.
    unsafe {
        let block = match layout.size() {
            0 => std::ptr::without_provenance_mut(layout.align()),
            _ => alloc(layout),
        };
        if block.is_null() {
            handle_alloc_error(layout);
        }
        let shadow = assemble(block, metadata(primal));
        let _ = visit(primal, shadow, step);
        Box::from_raw(shadow)
    }
}
