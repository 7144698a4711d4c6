//! The calls that the plugin replaces, and how Rust values become their operands.
//!
//! A request names a *root*: a closure whose parameters are all pointers and lengths, so that
//! their order in LLVM IR is known. The root rebuilds the arguments and calls the user's function.

use crate::shadow::{boxed, Mismatch, Step, Visit};
use std::mem::transmute_copy;

extern "C-unwind" {
    #[link_name = "__enzyme_autodiff.rust"]
    pub fn reverse(root: *const (), ...);
    #[link_name = "__enzyme_fwddiff.rust"]
    pub fn forward(root: *const (), ...);
    #[link_name = "enzyme_const.rust"]
    pub static CONST: i32;
    #[link_name = "enzyme_dup.rust"]
    pub static DUP: i32;
    #[link_name = "enzyme_width.rust"]
    pub static WIDTH: i32;
}

// Defined in assembly, the symbols stay declarations to the optimiser and the plugin, yet a build
// without the plugin links. Only the addresses of the markers are used.
std::arch::global_asm!(
    ".irp name, __enzyme_autodiff, __enzyme_fwddiff, enzyme_const, enzyme_dup, enzyme_width",
    r".weak \name\().rust",
    r".hidden \name\().rust",
    r".set \name\().rust, {}",
    ".endr",
    sym not_differentiated,
);

extern "C-unwind" fn not_differentiated() -> ! {
    panic!(
        "this program was built without its derivatives; use `cargo ad run` in place of \
         `cargo run` (likewise `cargo ad build`, `cargo ad test` and `cargo ad bench`)"
    )
}

/// Names the function and the argument behind each operand of the root that calls this, for the
/// plugin's messages. The table of known functions lists this path.
#[inline(never)]
pub extern "C" fn describe(_names: *const u8) {}

/// The start of what an exclusive reference points to. As a parameter, it tells LLVM that nothing
/// else reaches that memory.
pub type Exclusive<'a> = &'a mut [u8; 0];

/// The layout of a pointer. A thin one has only the first member.
#[repr(C)]
struct Parts {
    data: *mut u8,
    metadata: usize,
}

/// The length or virtual table in `pointer`, or zero.
pub fn metadata<T: ?Sized>(pointer: *const T) -> usize {
    if size_of::<*const T>() < size_of::<Parts>() {
        return 0;
    }
    // SAFETY: the sizes agree, and the order of the words is checked.
    let parts: Parts = unsafe { transmute_copy(&pointer) };
    assert!(parts.data.cast_const() == pointer.cast());
    parts.metadata
}

/// The pointer with this address and [`metadata`].
///
/// # Safety
/// `metadata` must come from a pointer to `T`.
pub unsafe fn assemble<T: ?Sized>(data: *mut u8, metadata: usize) -> *mut T {
    // SAFETY: this undoes `metadata`.
    unsafe { transmute_copy(&Parts { data, metadata }) }
}

/// Panics unless `shadow` has the shape of `primal`, the argument called `name`.
#[track_caller]
pub fn check<T: ?Sized>(name: &str, primal: &T, shadow: &T, visit: impl Visit<T>) {
    match visit(primal, (&raw const *shadow).cast_mut(), Step::Check) {
        Ok(()) => {}
        Err(Mismatch::Length { primal, shadow }) => panic!(
            "the shadow of `{name}` does not have its shape: a length of {shadow} where `{name}` \
             has {primal}"
        ),
        Err(Mismatch::Variant(type_name)) => panic!(
            "the shadow of `{name}` does not have its shape: they hold different variants of \
             `{type_name}`"
        ),
    }
}

/// To the plugin, a shadow at its primal's address means "constant". So when a value is its own
/// direction, this gives a copy to use instead.
pub fn copy_if_same<T: ?Sized>(primal: &T, shadow: &T, visit: impl Visit<T>) -> Option<Box<T>> {
    std::ptr::addr_eq(primal, shadow).then(|| boxed(primal, visit, Step::Copy))
}

/// Leaves the shadows of the mutable arguments fit for safe code, however the request ends.
pub struct Epilogue<F: FnMut(Step)> {
    visit_all: F,
    step: Step,
}

impl<F: FnMut(Step)> Epilogue<F> {
    pub fn new(visit_all: F) -> Self {
        let step = Step::Abandon;
        Self { visit_all, step }
    }

    /// Says that the request has returned.
    pub fn finish(mut self) {
        self.step = Step::Repair;
    }
}

impl<F: FnMut(Step)> Drop for Epilogue<F> {
    fn drop(&mut self) {
        (self.visit_all)(self.step);
    }
}
