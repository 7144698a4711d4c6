//! A Vec grown from empty through several reallocations, then cloned, overwritten and collected.

pub fn f(x: &[f64]) -> f64 {
    let mut path = Vec::new();
    path.push(x[0]);
    for k in 1..40 {
        let next = 0.8 * path[k - 1] + x[k % x.len()].sin();
        path.push(next);
    }

    let mut squares = path.clone();
    for v in &mut squares {
        *v *= *v;
    }
    squares.extend_from_slice(x);

    // Nothing passes this filter, so the Vec never allocates.
    let outliers: Vec<f64> = path.iter().copied().filter(|v| v.abs() > 1e6).collect();
    let n = squares.len() as f64;
    let shares: Vec<f64> = squares.into_iter().map(|v| v / n).collect();
    let picked: Vec<&f64> = path.iter().skip(3).step_by(36).collect();

    shares.iter().chain(&outliers).sum::<f64>() + picked[0] * x[1] + picked[1]
}

pub const INPUT: &[f64] = &[0.3, -0.8, 1.4, 0.9];
pub const GRADIENT: &[f64] =
    &[3.4547363791111723, 3.7472015618150354, 0.7088620585093623, 2.62554008267372];
