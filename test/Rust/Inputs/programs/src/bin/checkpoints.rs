//! A loop that swaps two vectors, reversed from a few snapshots.

pub fn f(x: &[f64]) -> f64 {
    let (mut u, mut next) = (x.to_vec(), vec![0.0; x.len()]);
    for _ in 0..200 {
        mlir_ad::checkpoint(1024);
        for (i, value) in next.iter_mut().enumerate() {
            *value = u[i] + 0.01 * (u[(i + 1) % x.len()] - u[i]).sin() * x[0];
        }
        std::mem::swap(&mut u, &mut next);
    }
    u.iter().map(|u| u * u).sum()
}

programs::check!(f, 1e-6);
