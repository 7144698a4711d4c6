//! Floats carried in Option and Result, through ?, combinators, a Vec and an error payload.

enum Fault {
    Missing(usize),
    NotPositive(f64),
}

#[inline(never)]
fn root(v: f64) -> Option<f64> {
    (v >= 0.0).then(|| v.sqrt())
}

#[inline(never)]
fn log_ratio(x: &[f64], i: usize, j: usize) -> Result<f64, Fault> {
    let ratio = x.get(i).ok_or(Fault::Missing(i))? / x.get(j).ok_or(Fault::Missing(j))?;
    if ratio > 0.0 {
        Ok(ratio.ln())
    } else {
        Err(Fault::NotPositive(x[i]))
    }
}

pub fn f(x: &[f64]) -> f64 {
    let roots: Vec<Option<f64>> = x.iter().map(|&v| root(v)).collect();
    let largest = x.iter().copied().reduce(f64::max).unwrap();
    let mut total: f64 = roots.iter().zip(x).map(|(r, v)| r.unwrap_or(v * largest)).sum();
    for (i, j) in [(0, 2), (1, 3), (0, 9)] {
        total += match log_ratio(x, i, j) {
            Ok(v) => v,
            Err(Fault::NotPositive(v)) => v * v,
            Err(Fault::Missing(k)) => 0.5 * x[k % x.len()],
        };
    }
    total
}

pub const INPUT: &[f64] = &[2.0, -1.25, 0.8, 3.0];
pub const GRADIENT: &[f64] = &[0.8535533905932737, 1.0, -0.6909830056250525, -0.9613248654051871];
