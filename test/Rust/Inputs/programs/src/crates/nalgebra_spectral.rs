//! nalgebra's iterative decompositions.
use nalgebra::{DMatrix, Matrix3};

pub fn f(x: &[f64]) -> f64 {
    let a = Matrix3::from_fn(|i, j| x[(i + 2 * j) % 6] + (i * j) as f64);
    let singular = DMatrix::from_row_slice(3, 2, x).svd(true, true).singular_values;
    (a + a.transpose()).symmetric_eigen().eigenvalues.max() + singular[0] * singular[1].ln()
}
