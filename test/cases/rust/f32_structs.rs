//! Structs of f32 of 8, 12 and 16 bytes passed and returned by value; the arithmetic at INPUT is exact.

#[derive(Clone, Copy)]
struct Flat([f32; 2]);

#[derive(Clone, Copy)]
struct Vec3 {
    x: f32,
    y: f32,
    z: f32,
}

#[derive(Clone, Copy)]
struct Quad([f32; 4]);

#[inline(never)]
fn cross(a: Vec3, b: Vec3) -> Vec3 {
    Vec3 { x: a.y * b.z - a.z * b.y, y: a.z * b.x - a.x * b.z, z: a.x * b.y - a.y * b.x }
}

#[inline(never)]
fn lift(a: Vec3, b: Vec3, w: f32) -> Quad {
    Quad([a.x + b.x, a.y + b.y, a.z + b.z, w])
}

#[inline(never)]
fn flatten(q: Quad) -> Flat {
    Flat([q.0[0] + q.0[2], q.0[1] + q.0[3]])
}

#[inline(never)]
fn quarter_turn(p: Flat) -> Flat {
    Flat([-p.0[1], p.0[0]])
}

pub fn f(x: &[f64]) -> f64 {
    let at = |k: usize| Vec3 { x: x[k] as f32, y: x[k + 1] as f32, z: x[k + 2] as f32 };
    let (a, b) = (at(0), at(3));
    let Flat([u, v]) = quarter_turn(flatten(lift(cross(a, b), a, b.x)));
    f64::from(2.0 * u + v * b.y)
}

pub const INPUT: &[f64] = &[0.5, -1.25, 2.0, 1.5, 0.75, -0.5];
pub const GRADIENT: &[f64] = &[0.3125, -3.5, -2.8125, -5.0625, 2.75, 0.0625];
