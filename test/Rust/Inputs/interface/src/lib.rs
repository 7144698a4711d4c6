//! The attributes and functions of the crate, against closed forms.
//!
//! ```
//! assert_eq!(interface::d_cube(2.0, 1.0), (8.0, 12.0));
//! ```
#![deny(warnings, missing_docs)]

#[cfg(test)]
mod activities;
#[cfg(test)]
mod closures;
#[cfg(test)]
mod items;
#[cfg(test)]
mod safety;

/// A function whose derivative is used from another crate.
#[mlir_ad::autodiff_reverse(d_cube, Active, Active)]
pub fn cube(x: f64) -> f64 {
    x * x * x
}
