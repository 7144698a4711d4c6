//! Automatic differentiation on stable Rust.
//!
//! The attributes add a derivative beside a function, and [`gradient`] takes that of a closure.
//! Build with `cargo ad` in place of `cargo`: the derivatives are made when the program is linked.
//! In any other build they panic.
//!
//! ```
//! use mlir_ad::{autodiff_forward, autodiff_reverse};
//!
//! #[autodiff_reverse(gradient, Duplicated, Active)]
//! #[autodiff_forward(directional, Dual, Dual)]
//! fn f(x: &[f64]) -> f64 {
//!     x.iter().map(|x| x * x).sum()
//! }
//!
//! let mut dx = [0.0; 2];
//! assert_eq!(gradient(&[3.0, 4.0], &mut dx, 1.0), 25.0);
//! assert_eq!(dx, [6.0, 8.0]);
//! assert_eq!(directional(&[3.0, 4.0], &[0.0, 1.0]), (25.0, 8.0));
//! ```

#![warn(unsafe_op_in_unsafe_fn)]

mod checkpoint;
mod constant;
mod gradient;
mod probe;
mod request;
mod shadow;
mod staging;

pub use checkpoint::checkpoint;
pub use constant::{constant, stop_gradient};
pub use gradient::{gradient, value_and_gradient, Float, Input};
pub use mlir_ad_macros::{autodiff, autodiff_forward, autodiff_reverse, Shadow};
pub use shadow::Shadow;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::probe::*;
    pub use crate::request::*;
    pub use crate::shadow::{visit_slice, visit_vec, zeroed, Mismatch, Step, Visit};
    pub use crate::staging::*;
}
