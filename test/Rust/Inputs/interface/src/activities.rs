//! Each activity, each kind of argument, and widths.
#![forbid(unsafe_code)]

use mlir_ad::{autodiff, autodiff_forward, autodiff_reverse, Shadow};

#[autodiff_reverse(both, Active, Active, Active)]
#[autodiff_reverse(first_only, Active, Const, ActiveOnly)]
#[autodiff_reverse(unseeded, ActiveOnly, Const, Const)]
#[autodiff_reverse(two_seeds, 2, Active, Active, Active)]
#[autodiff_forward(dual, Dual, Dual, Dual)]
#[autodiff_forward(tangent_only, Const, DualOnly, DualOnly)]
#[autodiff_forward(value_only, Dual, Const, Const)]
#[autodiff_forward(batch, 2, Dual, Dual, Dual)]
#[autodiff_forward(batch_only, 2, Dual, Const, DualOnly)]
#[autodiff(older_reverse, Reverse, Active, Const, Active)]
#[autodiff(older_forward, Forward, 2, Dual, Const, DualOnly)]
fn mixed(x: f64, y: f32) -> f64 {
    x * x * f64::from(y)
}

#[test]
fn scalars() {
    assert_eq!(both(3.0, 2.0, 0.5), (18.0, 6.0, 4.5));
    assert_eq!(first_only(3.0, 2.0, 1.0), 12.0);
    assert_eq!(unseeded(3.0, 2.0), (18.0, 0.0));
    assert_eq!(two_seeds(3.0, 2.0, 1.0, 2.0), (18.0, [12.0, 24.0], [9.0, 18.0]));
    assert_eq!(dual(3.0, 1.0, 2.0, 1.0), (18.0, 21.0));
    assert_eq!(tangent_only(3.0, 2.0, 1.0), 9.0);
    assert_eq!(value_only(3.0, 1.0, 2.0), 18.0);
    assert_eq!(batch(3.0, 1.0, 0.0, 2.0, 0.0, 1.0), [18.0, 12.0, 9.0]);
    assert_eq!(batch_only(3.0, 1.0, 2.0, 2.0), [12.0, 24.0]);
    assert_eq!(older_reverse(3.0, 2.0, 1.0), (18.0, 12.0));
    assert_eq!(older_forward(3.0, 1.0, 2.0, 2.0), [12.0, 24.0]);
}

#[autodiff_reverse(pull, Duplicated, Const, Duplicated)]
#[autodiff_reverse(pull_two, 2, Duplicated, Const, DuplicatedOnly)]
#[autodiff_forward(push, Dual, Const, Dual)]
fn squares(x: &[f32], weights: &[f32], out: &mut [f32]) {
    for ((out, x), weight) in out.iter_mut().zip(x).zip(weights) {
        *out = weight * x * x;
    }
}

#[test]
fn outputs() {
    let (x, weights) = ([1.0, 2.0], [3.0, 4.0]);
    let (mut dx, mut out, mut seeds) = ([10.0, 0.0], [0.0; 2], [1.0, 2.0]);
    pull(&x, &mut dx, &weights, &mut out, &mut seeds);
    assert_eq!((dx, out, seeds), ([16.0, 32.0], [3.0, 16.0], [0.0; 2]));

    let [mut top, mut bottom] = [[0.0; 2]; 2];
    pull_two(&x, &mut top, &mut bottom, &weights, &mut out, &mut [1.0, 0.0], &mut [0.0, 1.0]);
    assert_eq!([top, bottom], [[6.0, 0.0], [0.0, 16.0]]);

    let mut tangents = [7.0; 2];
    push(&x, &[1.0, 1.0], &weights, &mut out, &mut tangents);
    assert_eq!(tangents, [6.0, 16.0]);
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Point {
    x: f32,
    y: f32,
    mass: f64,
    count: u32,
}

type Row = [f64];

#[autodiff_reverse(d_sum, Duplicated, Duplicated, Duplicated, Duplicated, Active, Active, Active)]
fn sum(a: &f64, b: &[f64; 2], c: &Row, d: &Point, (e, f): (f64, f32), g: [f32; 3]) -> f64 {
    a * b[1] + c[0] * d.mass * f64::from(d.count) + e * f64::from(f * g[2] + d.x * d.y)
}

#[test]
fn references_arrays_and_tuples() {
    let point = Point { x: 2.0, y: 3.0, mass: 5.0, count: 2 };
    let (mut da, mut db, mut dc, mut dd) = (0.0, [0.0; 2], [0.0], Point::default());
    let (b, pair, g) = ([1.0, 4.0], (2.0, 3.0), [0.0, 0.0, 5.0]);
    let all = d_sum(&3.0, &mut da, &b, &mut db, &[7.0], &mut dc, &point, &mut dd, pair, g, 1.0);
    assert_eq!(all, (124.0, (21.0, 10.0), [0.0, 0.0, 6.0]));
    assert_eq!((da, db, dc), (4.0, [0.0, 3.0], [10.0]));
    assert_eq!(dd, Point { x: 6.0, y: 4.0, mass: 14.0, count: 0 });
}

#[autodiff_reverse(d_turn, Active, Active)]
#[autodiff_forward(turned, Dual, Dual)]
fn turn(p: Point) -> Point {
    Point { x: -p.y, y: p.x * p.x, ..p }
}

#[autodiff_reverse(d_moment, Duplicated, Active)]
fn moment(points: &[Point]) -> f64 {
    points.iter().map(|p| p.mass * f64::from(p.x)).sum()
}

#[test]
fn structs_without_a_derive() {
    let point = Point { x: 2.0, y: 3.0, mass: 5.0, count: 2 };
    let ones = Point { x: 1.0, y: 1.0, mass: 1.0, count: 0 };
    let (value, adjoint) = d_turn(point, ones);
    assert_eq!((value, adjoint.x, adjoint.y, adjoint.mass), (turn(point), 4.0, -1.0, 1.0));
    let (value, tangent) = turned(point, ones);
    assert_eq!((value, tangent.x, tangent.y, tangent.mass), (turn(point), -1.0, 4.0, 1.0));

    let mut shadows = [Point::default(); 2];
    d_moment(&[point, ones], &mut shadows, 1.0);
    assert_eq!(shadows.map(|p| (p.x, p.mass)), [(5.0, 2.0), (1.0, 1.0)]);
}

#[autodiff_reverse(d_owned, Active, Active)]
#[autodiff_reverse(d_owned_into, Duplicated, Active)]
#[autodiff_forward(owned_tangent, Dual, Dual)]
fn owned(mut x: Vec<f64>) -> f64 {
    x.push(x[0]);
    x.into_iter().product()
}

#[autodiff_forward(grown, Dual, Dual)]
fn grow(x: &[f64]) -> Vec<Vec<f64>> {
    vec![x.iter().map(|x| x * x).collect(), vec![1.0; 3], Vec::new()]
}

#[autodiff_forward(tried, Dual, Dual)]
fn try_root(x: f64) -> Result<Option<f64>, String> {
    if x < 0.0 {
        return Err(format!("{x} is negative"));
    }
    Ok((x > 0.0).then(|| x.sqrt()))
}

#[test]
fn vectors_by_value_and_as_results() {
    assert_eq!(d_owned(vec![2.0, 3.0], 1.0), (12.0, vec![12.0, 4.0]));
    let mut shadow = vec![0.0; 2];
    assert_eq!((d_owned_into(vec![2.0, 3.0], &mut shadow, 1.0), shadow), (12.0, vec![12.0, 4.0]));
    assert_eq!(owned_tangent(vec![2.0, 3.0], vec![1.0, 0.0]), (12.0, 12.0));
    let (value, tangent) = grown(&[2.0, 3.0], &[1.0, 1.0]);
    assert_eq!((value, tangent), (grow(&[2.0, 3.0]), vec![vec![4.0, 6.0], vec![0.0; 3], vec![]]));
    assert_eq!(tried(4.0, 1.0), (Ok(Some(2.0)), Ok(Some(0.25))));
    assert_eq!(tried(0.0, 1.0), (Ok(None), Ok(None)));
    assert_eq!(tried(-1.0, 1.0), (try_root(-1.0), try_root(-1.0)));
}

#[derive(Clone, Debug, PartialEq, Shadow)]
enum Activation {
    Identity,
    Leaky { slope: f32 },
    Chain(Box<Activation>, Box<Activation>),
}

#[derive(Clone, Debug, PartialEq, Shadow)]
struct Layer<T> {
    name: String,
    weights: Vec<Vec<T>>,
    bias: Option<T>,
    activation: Activation,
    trainable: bool,
}

fn activate(activation: &Activation, x: f32) -> f32 {
    match activation {
        Activation::Identity => x,
        Activation::Leaky { slope } => x.max(slope * x),
        Activation::Chain(first, second) => activate(second, activate(first, x)),
    }
}

#[autodiff_reverse(d_apply, Duplicated, Const, Active)]
#[autodiff_forward(applied, Dual, Const, DualOnly)]
fn apply(layer: &Layer<f32>, x: &[f32]) -> f32 {
    assert!(layer.trainable, "{} is frozen", layer.name);
    let row = |row: &Vec<f32>| row.iter().zip(x).map(|(w, x)| w * x).sum::<f32>();
    let bias = layer.bias.unwrap_or(0.0);
    layer.weights.iter().map(|weights| activate(&layer.activation, row(weights) + bias)).sum()
}

#[test]
fn derived_shadows() {
    let leaky = |slope| {
        Activation::Chain(Box::new(Activation::Identity), Box::new(Activation::Leaky { slope }))
    };
    let layer = Layer {
        name: "hidden".to_string(),
        weights: vec![vec![1.0, 2.0], vec![-3.0, -4.0]],
        bias: Some(1.0),
        activation: leaky(0.5),
        trainable: true,
    };
    let mut shadow = layer.zeroed();
    assert_eq!(d_apply(&layer, &mut shadow, &[1.0, 2.0], 1.0), 1.0);
    assert_eq!(shadow.weights, [[1.0, 2.0], [0.5, 1.0]]);
    assert_eq!((shadow.bias, &shadow.activation), (Some(1.5), &leaky(-10.0)));
    assert_eq!(applied(&layer, &shadow, &[1.0, 2.0]), 108.5);
    assert_eq!(mlir_ad::gradient(|layer| apply(layer, &[1.0, 2.0]), &layer), shadow);
}
