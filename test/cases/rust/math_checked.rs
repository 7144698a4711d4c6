//! powi, powf, hypot, ln_1p, mul_add and atan2, with assertions and printing of intermediate values.

pub fn f(x: &[f64]) -> f64 {
    assert_eq!(x.len(), 5, "expected five parameters");
    assert!(x[2] > 0.0, "base must be positive, got {}", x[2]);

    let radius = x[0].hypot(x[1]);
    println!("radius = {radius:.3}, parameters = {x:?}");

    let powers = x[2].powf(x[3]) + x[1].powi(3) + x[0].powi(-2);
    let series: f64 = (1..x.len() as i32).map(|k| x[1].powi(k)).sum();
    // The base is zero at INPUT, where the derivative is still finite.
    let flat = x[4].powf(x.len() as f64 - 3.0);

    let total = radius * x[2].ln_1p()
        + powers
        + series
        + x[0].mul_add(x[3], radius)
        + x[1].atan2(x[0])
        + flat;
    debug_assert!(total.is_finite());
    total
}

pub const INPUT: &[f64] = &[1.2, -0.7, 0.45, 2.5, 0.0];
pub const GRADIENT: &[f64] =
    &[2.890014554398324, 1.09867052227999, 1.712772527885476, 1.0915298125250439, 0.0];
