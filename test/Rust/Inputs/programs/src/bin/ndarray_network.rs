//! A network of two layers with a softmax, on ndarray's arrays and views.
use ndarray::{array, s, Array1, Array2, ArrayView1, Axis};

pub fn f(x: &[f64]) -> f64 {
    let parameters = ArrayView1::from(x);
    let inputs = Array2::from_shape_fn((5, 3), |(i, j)| ((i * 3 + j) as f64).cos());
    let first = parameters.into_shape_with_order((3, 2)).unwrap();
    let second = Array2::from_shape_fn((2, 4), |(i, j)| x[i + j] * x[j]);
    let bias: Array1<f64> = &parameters.slice(s![..;-3]) * 0.5;
    let hidden = (inputs.dot(&first) + &bias).mapv(f64::tanh);
    let scores = hidden.dot(&second).mapv_into(f64::exp);
    let shares = &scores / &scores.sum_axis(Axis(1)).insert_axis(Axis(1));
    -shares.mapv(f64::ln).dot(&array![0.1, 0.2, 0.3, 0.4]).mean().unwrap() + bias.dot(&bias)
}

programs::check!(f, 1e-6);
