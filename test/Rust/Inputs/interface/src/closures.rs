//! `gradient`, stopping gradients, and derivatives of derivatives.

use mlir_ad::{autodiff_forward, autodiff_reverse};
use mlir_ad::{constant, gradient, stop_gradient, value_and_gradient};

fn cubic(x: &[f64]) -> f64 {
    x[0] * x[0] * x[1] + x.iter().map(|x| x.powi(3)).sum::<f64>()
}

#[test]
fn kinds_of_input() {
    let x = vec![1.0, 2.0];
    assert_eq!(gradient(cubic, &x), [7.0, 13.0]);
    assert_eq!(gradient(|x: &[f64]| cubic(x), &x[..]), [7.0, 13.0]);
    assert_eq!(value_and_gradient(cubic, &[1.0, 2.0]), (11.0, [7.0, 13.0]));
    assert_eq!(gradient(|x| x * x, &3.0f32), 6.0);
    assert_eq!(gradient(|(a, b)| a * b[1], &(2.0, x.clone())), (2.0, vec![0.0, 2.0]));
    assert_eq!(gradient(|m| m[0][0] * m[1][0], &vec![vec![2.0], vec![3.0]]), [[3.0], [2.0]]);
    assert_eq!(gradient(|x| x.iter().sum::<f64>(), &Vec::<f64>::new()), []);
}

#[test]
fn captures() {
    let (data, mut calls) = (vec![(1.0, 2.0), (2.0, 3.0)], 0);
    let loss = |w: &[f64]| {
        calls += 1;
        data.iter().map(|(x, y)| (w[0] * x + w[1] - y).powi(2)).sum::<f64>()
    };
    assert_eq!(gradient(loss, &[0.0, 0.0]), [-16.0, -10.0]);
    assert_eq!(calls, 1);
    assert_eq!(gradient(move |w| data.into_iter().map(|(x, _)| w * x).sum::<f64>(), &1.0), 3.0);
    type Objective = dyn Fn(&[f64]) -> f64;
    let boxed: Box<Objective> = std::hint::black_box(Box::new(cubic));
    assert_eq!(gradient(&boxed, &[1.0, 2.0]), [7.0, 13.0]);
}

#[test]
fn constants() {
    assert_eq!(gradient(|x| x * stop_gradient(x), &3.0), 3.0);
    assert_eq!(gradient(|x| x[0] * stop_gradient(&x.to_vec())[1], &[3.0, 4.0]), [4.0, 0.0]);
    let overwritten = |x: &[f64]| {
        let mut y = x.to_vec();
        constant(|| y[0] = y[0].sqrt());
        y[0] * y[1]
    };
    assert_eq!(gradient(overwritten, &[9.0, 2.0]), [0.0, 3.0]);
    assert_eq!(constant(|| 2.0), 2.0);
}

#[autodiff_reverse(d_objective, Duplicated, Active)]
fn objective(x: &[f64]) -> f64 {
    let copy = x.to_vec();
    cubic(&copy)
}

#[autodiff_forward(hessian_times, Dual, DualOnly)]
fn slopes(x: &[f64]) -> Vec<f64> {
    let mut dx = vec![0.0; x.len()];
    d_objective(x, &mut dx, 1.0);
    dx
}

#[test]
fn nesting() {
    assert_eq!(hessian_times(&[1.0, 2.0], &[1.0, 0.0]), [10.0, 2.0]);
    assert_eq!(gradient(|x| gradient(objective, x)[1], &[1.0, 2.0]), [2.0, 12.0]);
    let third = gradient(|x| gradient(|y| gradient(|z: &f64| z.powi(4), y), x), &2.0);
    assert_eq!(third, 48.0);
    // The inner derivative must not see the outer one's direction.
    assert_eq!(gradient(|x| x * gradient(|y| x + y, &1.0), &1.0), 1.0);
}
