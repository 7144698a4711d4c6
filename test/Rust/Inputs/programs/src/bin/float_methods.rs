//! The methods of f64.

pub fn f(x: &[f64]) -> f64 {
    let (a, b, c) = (x[0], x[1], x[2]);
    let (sin, cos) = b.sin_cos();
    let terms = [
        a.sqrt() + b.cbrt() + a.exp2() + b.exp_m1() + a.log2() + a.log10() + a.log(c + 2.0),
        sin * cos + a.tan() + a.asin() + a.acos() * b.atan() + a.sinh() * b.cosh() + b.tanh(),
        b.asinh() + (a + 1.0).acosh() + a.atanh() + a.to_degrees() * b.to_radians(),
        b.abs() * b.signum() + a.copysign(b) + a.max(b) * a.min(c) + a.clamp(b, c) + a.recip(),
        (a * 5.0).fract()
            + a * (b.floor() + b.ceil() + b.round() + b.trunc() + b.round_ties_even()),
        (a * 5.0) % c + b.rem_euclid(a) + b.div_euclid(a) + a.midpoint(b),
        a * f64::from((b * 10.3) as i32)
            + (a * 100.5) as usize as f64
            + f64::from_bits(a.to_bits()),
        f64::from_ne_bytes(b.to_ne_bytes()) + std::hint::black_box(a) * std::hint::black_box(x)[3],
        if a.is_normal() && b.is_sign_negative() && !c.is_nan() { a * b } else { 0.0 },
    ];
    terms.iter().zip(1..).map(|(term, k)| term / f64::from(k)).sum()
}

programs::check!(f, 1e-6);
