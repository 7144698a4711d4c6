//! A Fourier transform and the functions of num-complex.
use num_complex::Complex64;
use std::f64::consts::TAU;

fn transform(x: &[Complex64]) -> Vec<Complex64> {
    if x.len() == 1 {
        return x.to_vec();
    }
    let half = |start| transform(&x.iter().skip(start).step_by(2).copied().collect::<Vec<_>>());
    let (even, odd, n) = (half(0), half(1), x.len());
    let twiddle = |k| Complex64::from_polar(1.0, -TAU * k as f64 / n as f64);
    (0..n).map(|k| even[k % (n / 2)] + twiddle(k) * odd[k % (n / 2)]).collect()
}

pub fn f(x: &[f64]) -> f64 {
    let signal: Vec<_> = (0..8).map(|k| Complex64::new(x[k % 6], x[(k * k) % 6])).collect();
    let [z, w] = [signal[2], signal[5]];
    let mixed =
        z.exp() * w.ln() + z.sqrt() / w.conj() + z.powc(w) + z.powi(3) + w.tanh() + z.asin();
    transform(&signal).iter().map(|c| c.norm()).sum::<f64>() + mixed.re + mixed.arg()
}

programs::check!(f, 1e-6);
