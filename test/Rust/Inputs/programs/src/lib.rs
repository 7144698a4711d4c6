//! Checks the programs in `bin`, each a function `f(&[f64]) -> f64`, in both modes.

const INPUT: &[f64] = &[0.7, -1.2, 0.4, 1.9, -0.3, 1.1];

fn assert_close(what: &str, got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance * want.abs().max(1.0), "{what} is {got}, not {want}");
}

/// Compares both derivatives with central differences, to a tolerance of their `step`.
pub fn compare(
    f: impl Fn(&[f64]) -> f64,
    reverse: impl Fn(&[f64], &mut [f64], f64) -> f64,
    forward: impl Fn(&[f64], &[f64]) -> (f64, f64),
    step: f64,
) {
    let x = std::hint::black_box(INPUT);
    let moved = |index: usize, by: f64| {
        let mut x = x.to_vec();
        x[index] += by;
        f(&x)
    };
    let mut dx = vec![0.0; x.len()];
    for seed in [0.25, 0.75] {
        assert_close("the value", reverse(x, &mut dx, seed), f(x), 1e-12);
    }
    for (index, adjoint) in dx.into_iter().enumerate() {
        let want = (moved(index, step) - moved(index, -step)) / (2.0 * step);
        let mut direction = vec![0.0; x.len()];
        direction[index] = 1.0;
        assert_close(&format!("adjoint {index}"), adjoint, want, step);
        assert_close(&format!("tangent {index}"), forward(x, &direction).1, want, step);
    }
}

/// Defines a `main` that checks a function.
#[macro_export]
macro_rules! check {
    ($f:ident, $step:expr) => {
        #[mlir_ad::autodiff_reverse(reverse, Duplicated, Active)]
        #[mlir_ad::autodiff_forward(forward, Dual, Dual)]
        fn objective(x: &[f64]) -> f64 {
            $f(x)
        }

        fn main() {
            $crate::compare(objective, reverse, forward, $step);
        }
    };
}
