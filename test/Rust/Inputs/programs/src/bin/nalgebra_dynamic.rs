//! Solves and products on nalgebra's matrices of run-time size.
use nalgebra::{DMatrix, DVector};

pub fn f(x: &[f64]) -> f64 {
    let n = x.len() + 3;
    let entry = |i: usize, j: usize| (x[i % 6] * (j + 1) as f64).sin();
    let a = DMatrix::from_fn(n, n, entry) + DMatrix::identity(n, n) * 5.0;
    let b = DVector::from_fn(n, |i, _| x[i % 6].exp());
    let solution = a.clone().lu().solve(&b).unwrap();
    let normal = (a.transpose() * &a).cholesky().unwrap().solve(&(&a * &b));
    solution.norm() + normal.dot(&a.qr().solve(&b).unwrap())
}

programs::check!(f, 1e-6);
