//! Floats moved by sort_by (too many for insertion sort alone) and by mem::swap.

use std::mem;

pub fn f(x: &[f64]) -> f64 {
    let mut samples = Vec::with_capacity(x.len() * x.len());
    for (k, a) in x.iter().enumerate() {
        samples.extend(x.iter().map(|b| a * (b + k as f64).sin()));
    }
    samples.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let ranked: f64 = samples.iter().enumerate().map(|(rank, v)| v * rank as f64).sum();

    let (mut low, mut high) = (x[0], x[1]);
    if low > high {
        mem::swap(&mut low, &mut high);
    }
    ranked / samples.len() as f64 + low * high * high
}

pub const INPUT: &[f64] = &[1.7, -0.6, 0.9, 2.3, -1.4, 0.35];
pub const GRADIENT: &[f64] = &[
    -0.6168997197435524,
    2.626918912041543,
    1.7705703068123908,
    0.2737159758559075,
    -1.9421688902099463,
    0.30886972821493186,
];
