//! Ordinary programs, each a function `f(&[f64]) -> f64`, differentiated in both modes.
#![cfg(test)]

const INPUT: &[f64] = &[0.7, -1.2, 0.4, 1.9, -0.3, 1.1];
/// The step of a central difference. A program in single precision has its own.
const STEP: f64 = 1e-6;

fn assert_close(what: &str, got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance * want.abs().max(1.0), "{what} is {got}, not {want}");
}

fn central_differences(f: fn(&[f64]) -> f64, step: f64) -> Vec<f64> {
    let moved = |index: usize, by: f64| {
        let mut x = INPUT.to_vec();
        x[index] += by;
        f(&x)
    };
    (0..INPUT.len())
        .map(|index| (moved(index, step) - moved(index, -step)) / (2.0 * step))
        .collect()
}

/// Tests the `f` in scope at `input`.
macro_rules! check {
    ($input:expr, $gradient:expr, $tolerance:expr) => {
        #[mlir_ad::autodiff_reverse(reverse, Duplicated, Active)]
        #[mlir_ad::autodiff_forward(forward, Dual, Dual)]
        fn objective(x: &[f64]) -> f64 {
            f(x)
        }

        let (x, mut dx) = (std::hint::black_box($input), vec![0.0; $input.len()]);
        for seed in [0.25, 0.75] {
            assert_close("the value", reverse(x, &mut dx, seed), f(x), 1e-12);
        }
        for (index, want) in $gradient.iter().enumerate() {
            let mut direction = vec![0.0; x.len()];
            direction[index] = 1.0;
            assert_close(&format!("adjoint {index}"), dx[index], *want, $tolerance);
            assert_close(&format!("tangent {index}"), forward(x, &direction).1, *want, $tolerance);
        }
    };
}

/// The acceptance cases, which know their gradients.
macro_rules! cases {
    ($($name:ident)*) => {
        #[path = "../../../../cases/rust"]
        #[allow(clippy::needless_range_loop, clippy::useless_vec)]
        mod cases {
            $(pub mod $name;)*
        }
        $(#[test]
        fn $name() {
            use cases::$name::{f, GRADIENT, INPUT};
            check!(INPUT, GRADIENT, 1e-9);
        })*
    };
}

macro_rules! programs {
    ($folder:ident: $($name:ident)*) => {
        mod $folder {
            $(pub mod $name;)*
        }
        $(#[test]
        fn $name() {
            use $folder::$name::*;
            check!(INPUT, central_differences(f, STEP), STEP);
        })*
    };
}

cases!(closures dot_indexed dot_unrolled dot_zip dyn_trait enum_payload expr_tree f32_structs
    hash_map iter_chains math_checked nested_vec option_result sort_swap stencil_2d
    vec_filled_with_zero vec_growth);
programs!(library: arc_mutex binary_heap caught_panic float_methods rc_refcell
    single_precision sorting vec_deque);
programs!(crates: complex_numbers nalgebra_dynamic nalgebra_static ndarray_network);
