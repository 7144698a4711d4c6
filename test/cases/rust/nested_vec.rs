//! Matrices stored as Vec<Vec<f64>>: built from rows, zero-filled, transposed and multiplied.

type Matrix = Vec<Vec<f64>>;

fn transpose(a: &Matrix) -> Matrix {
    (0..a[0].len()).map(|j| a.iter().map(|row| row[j]).collect()).collect()
}

fn multiply(a: &Matrix, b: &Matrix) -> Matrix {
    let mut c = vec![vec![0.0; b[0].len()]; a.len()];
    for i in 0..a.len() {
        for j in 0..b[0].len() {
            for k in 0..b.len() {
                c[i][j] += a[i][k] * b[k][j];
            }
        }
    }
    c
}

pub fn f(x: &[f64]) -> f64 {
    let a: Matrix = x.chunks(3).map(<[f64]>::to_vec).collect();
    let gram = multiply(&a, &transpose(&a));
    gram.iter().flatten().map(|v| v * v).sum::<f64>() + gram[0][1]
}

pub const INPUT: &[f64] = &[0.5, -1.0, 2.0, 1.5, 0.25, -0.75];
pub const GRADIENT: &[f64] = &[6.0, -21.75, 44.25, 15.75, 5.875, -14.625];
