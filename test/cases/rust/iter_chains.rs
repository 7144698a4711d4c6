//! Iterator chains: rev, filter, enumerate, windows, ragged chunks, step_by, chain and fold.

pub fn f(x: &[f64]) -> f64 {
    let ranked: f64 =
        x.iter().rev().filter(|v| **v > 0.0).enumerate().map(|(k, v)| (k + 1) as f64 * v * v).sum();
    let roughness: f64 = x.windows(3).map(|w| (w[0] - 2.0 * w[1] + w[2]).powi(2)).sum();
    let blocks: f64 = x.chunks(3).map(|c| c.iter().product::<f64>()).sum();
    let horner =
        x.iter().skip(1).step_by(2).chain(x.iter().take(3)).fold(0.0, |acc, v| 0.5 * acc + v);
    ranked + roughness + blocks * horner
}

pub const INPUT: &[f64] = &[0.7, -1.2, 0.4, 1.9, -0.3, 1.1, 0.6];
pub const GRADIENT: &[f64] = &[
    13.81625,
    -14.33859375,
    2.67425,
    33.113375,
    -25.195062500000002,
    19.044187500000003,
    -2.4062499999999996,
];
