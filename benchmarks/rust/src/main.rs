//! Ports of four of the C kernels, at the same sizes. `cargo ad run --release` prints the time of
//! each gradient over that of its objective.

use mlir_ad::autodiff_reverse;
use std::hint::black_box;
use std::time::{Duration, Instant};

#[autodiff_reverse(d_logsumexp, Duplicated, Const, ActiveOnly)]
fn logsumexp(x: &[f64], _data: &[f64]) -> f64 {
    let top = x[1..].iter().fold(x[0], |top, &x| if x > top { x } else { top });
    top + x.iter().map(|x| (x - top).exp()).sum::<f64>().ln()
}

#[autodiff_reverse(d_oscillator, Duplicated, Const, ActiveOnly)]
fn oscillator(x: &[f64], data: &[f64]) -> f64 {
    let (mut q, mut v, stiffness, drag) = (x[0], x[1], 1.0 + x[2], 0.001 * (1.0 + x[3]));
    let (mut t, h) = (0.0, 1e-4);
    while t < data.len() as f64 * h {
        v -= h * (stiffness * q + q * q * q + drag * v);
        q += h * v;
        t += h;
    }
    q * q + v * v
}

#[autodiff_reverse(d_particles, Duplicated, Const, ActiveOnly)]
fn particles(x: &[f64], masses: &[f64]) -> f64 {
    let n = masses.len();
    let (x, y, z) = (&x[..n], &x[n..][..n], &x[2 * n..][..n]);
    let mut energy = 0.0;
    for i in 0..n {
        for j in 0..i {
            let (a, b, c) = (x[i] - x[j], y[i] - y[j], z[i] - z[j]);
            energy += masses[i] * masses[j] / (a * a + b * b + c * c + 0.01).sqrt();
        }
    }
    energy
}

#[autodiff_reverse(d_polyfit, Duplicated, Const, ActiveOnly)]
fn polyfit(x: &[f64], data: &[f64]) -> f64 {
    let square = |point: &[f64]| {
        let (t, mut power, mut residual) = (0.9 + 0.2 * point[0], 1.0, -point[1]);
        for coefficient in x {
            residual += coefficient * power;
            power *= t;
        }
        residual * residual
    };
    data.chunks_exact(2).map(square).sum()
}

/// Numbers from -0.5 to 0.5.
fn random(count: usize, mut state: u64) -> Vec<f64> {
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64 - 0.5
    };
    (0..count).map(|_| next()).collect()
}

fn time(run: impl FnOnce()) -> Duration {
    let start = Instant::now();
    run();
    start.elapsed()
}

type Objective = fn(&[f64], &[f64]) -> f64;
type Gradient = fn(&[f64], &mut [f64], &[f64], f64);

fn measure(name: &str, objective: Objective, gradient: Gradient, inputs: usize, data: usize) {
    let (objective, gradient) = black_box((objective, gradient));
    let (x, data, mut dx) = (random(inputs, 1), random(data, 2), vec![0.0; inputs]);
    let (mut plain, mut derivative) = (Duration::MAX, Duration::MAX);
    let start = Instant::now();
    while start.elapsed().as_secs() < 1 {
        plain = plain.min(time(|| _ = black_box(objective(&x, &data))));
        dx.fill(0.0);
        derivative = derivative.min(time(|| gradient(&x, &mut dx, &data, 1.0)));
    }

    let direction = random(inputs, 3);
    let moved = |step: f64| {
        let x: Vec<f64> = x.iter().zip(&direction).map(|(x, d)| x + step * d).collect();
        objective(&x, &data)
    };
    let slope: f64 = dx.iter().zip(&direction).map(|(dx, d)| dx * d).sum();
    let difference = (moved(1e-6) - moved(-1e-6)) / 2e-6;
    assert!((difference - slope).abs() <= 1e-4 * slope.abs(), "{name}: wrong gradient");
    let milliseconds = 1e3 * derivative.as_secs_f64();
    println!("{name:12} {milliseconds:12.3} {:11.2}", derivative.div_duration_f64(plain));
}

fn main() {
    println!("{:12} {:>12} {:>11}", "kernel", "gradient ms", "/objective");
    measure("logsumexp", logsumexp, d_logsumexp, 1_000_000, 0);
    measure("oscillator", oscillator, d_oscillator, 4, 500_000);
    measure("particles", particles, d_particles, 4500, 1500);
    measure("polyfit", polyfit, d_polyfit, 96, 40_000);
}
