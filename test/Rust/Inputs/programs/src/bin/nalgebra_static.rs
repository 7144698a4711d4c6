//! Solves, factorisations and rotations on nalgebra's matrices of fixed size.
use nalgebra::{Matrix3, Matrix4, UnitQuaternion, Vector3};

pub fn f(x: &[f64]) -> f64 {
    let a = Matrix3::from_fn(|i, j| x[(i + 2 * j) % 6] + if i == j { 3.0 } else { 0.0 });
    let b = Vector3::from_column_slice(&x[3..]);
    let solution = a.lu().solve(&b).unwrap();
    let cholesky = (a * a.transpose()).cholesky().unwrap().solve(&b);
    let turned = UnitQuaternion::from_euler_angles(x[0], x[1], x[2]) * b.cross(&solution);
    let inverse =
        (Matrix4::from_fn(|i, j| x[(i * j) % 6]) + Matrix4::identity() * 4.0).try_inverse();
    solution.norm() + cholesky.dot(&turned) + a.determinant() + inverse.unwrap().trace()
}

programs::check!(f, 1e-6);
