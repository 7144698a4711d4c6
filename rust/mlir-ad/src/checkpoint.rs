//! A memory budget for the reverse sweep of a long loop.

/// In the body of a loop: reverse mode keeps about `bytes` bytes of snapshots for that loop and
/// runs its iterations again, instead of taping them all.
///
/// ```
/// let decay = |rate: &f64| {
///     let mut amount = 1.0;
///     for _ in 0..1000 {
///         mlir_ad::checkpoint(4096);
///         amount *= rate;
///     }
///     amount
/// };
/// assert_eq!(mlir_ad::gradient(decay, &1.0), 1000.0);
/// ```
// The table of known functions lists this path, so the call has to reach the linker.
#[inline(never)]
pub fn checkpoint(bytes: usize) {
    std::hint::black_box(bytes);
}
