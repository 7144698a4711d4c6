//! f32 in the places where rustc packs it into integers: options, pairs, enums, sorts and swaps.
use std::collections::HashMap;

#[derive(Clone, Copy)]
enum Shape {
    Circle(f32),
    Rectangle { width: f32, height: f32 },
    Polygon(u8, f32),
    Empty,
}

#[inline(never)]
fn area(shape: Shape) -> Option<f32> {
    match shape {
        Shape::Circle(radius) => Some(3.0 * radius * radius),
        Shape::Rectangle { width, height } => Some(width * height),
        Shape::Polygon(sides, length) => Some(f32::from(sides) * length),
        Shape::Empty => None,
    }
}

#[inline(never)]
fn indexed(value: f32, index: u32) -> Result<(u32, f32), u8> {
    if index < 9 {
        Ok((index, value * value))
    } else {
        Err(0)
    }
}

pub const STEP: f64 = 1e-2;

pub fn f(x: &[f64]) -> f64 {
    let x: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    let shapes = vec![
        Shape::Circle(x[0]),
        Shape::Empty,
        Shape::Rectangle { width: x[1], height: x[2] },
        Shape::Polygon(5, x[3]),
    ];
    let areas: Vec<Option<f32>> = shapes.into_iter().map(area).collect();
    let mut pairs: Vec<(u32, f32)> = x.iter().zip(0..).flat_map(|(&x, k)| indexed(x, k)).collect();
    pairs.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut points = [[x[0], x[1], x[2]], [x[3], x[4], x[5]]];
    let [first, second] = &mut points;
    std::mem::swap(first, second);
    points.reverse();
    points.swap(0, 1);
    let map: HashMap<u32, f32> = pairs.iter().copied().collect();
    let total =
        areas.iter().flatten().sum::<f32>() + pairs[0].1 * map[&2] + points[0][2] * points[1][0];
    total.into()
}

programs::check!(f, STEP);
