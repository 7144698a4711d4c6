//! Products of f32 matrices, which have kernels of their own.
use ndarray::Array2;

pub const STEP: f64 = 1e-2;

pub fn f(x: &[f64]) -> f64 {
    let a = Array2::from_shape_fn((9, 10), |(i, j)| x[(i + j) % 6] as f32 / (i + 1) as f32);
    a.dot(&a.t()).mean().unwrap().into()
}
