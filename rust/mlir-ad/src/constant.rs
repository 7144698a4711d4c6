//! Code whose derivative is zero by the user's word.

/// Runs `f` without differentiating it: what it returns or overwrites has derivative zero.
///
/// ```
/// let slope = mlir_ad::gradient(|x| x * mlir_ad::constant(|| x * x), &3.0);
/// assert_eq!(slope, 9.0);
/// ```
pub fn constant<R>(f: impl FnOnce() -> R) -> R {
    run(f)
}

/// A copy of `value` with derivative zero.
pub fn stop_gradient<T: Clone>(value: &T) -> T {
    run(|| value.clone())
}

/// The table of known functions lists this path.
#[inline(never)]
fn run<R>(f: impl FnOnce() -> R) -> R {
    f()
}
