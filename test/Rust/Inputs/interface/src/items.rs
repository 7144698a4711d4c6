//! The places where an attribute may stand.

use mlir_ad::{autodiff_forward, autodiff_reverse, Shadow};
use std::ops::{Add, Mul};
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Debug, PartialEq, Shadow)]
struct Polynomial<T>(Vec<T>);

impl<T: Copy + Default + Add<Output = T> + Mul<Output = T> + Shadow> Polynomial<T> {
    #[autodiff_reverse(d_at, Duplicated, Active, Active)]
    #[autodiff_forward(slope, Const, Dual, DualOnly)]
    fn at(&self, x: T) -> T {
        self.0.iter().rev().fold(T::default(), |sum, &c| sum * x + c)
    }

    #[autodiff_forward(scaled, Dual, Dual)]
    fn scale(&mut self, by: T) {
        self.0.iter_mut().for_each(|c| *c = *c * by);
    }

    #[autodiff_forward(d_leading, Dual, DualOnly)]
    fn into_leading(mut self) -> T {
        self.0.pop().unwrap_or_default()
    }

    #[autodiff_forward(d_monomial, Dual, DualOnly)]
    fn monomial(c: T) -> Self {
        Self(vec![T::default(), c])
    }

    #[autodiff_reverse(d_square, Active, ActiveOnly)]
    fn square(x: T) -> T {
        x * x
    }
}

#[test]
fn methods() {
    let mut p = Polynomial(vec![1.0, 2.0, 3.0]);
    let mut dp = p.zeroed();
    assert_eq!(p.d_at(&mut dp, 2.0, 1.0), (17.0, 14.0));
    assert_eq!(dp.0, [1.0, 2.0, 4.0]);
    assert_eq!(Polynomial(vec![1.0f32, 2.0, 3.0]).slope(2.0, 1.0), 14.0);
    p.scaled(&mut dp, 2.0, 1.0);
    assert_eq!((&p.0[..], &dp.0[..]), (&[2.0, 4.0, 6.0][..], &[3.0, 6.0, 11.0][..]));
    assert_eq!(p.d_leading(dp), 11.0);
    assert_eq!(Polynomial::d_monomial(2.0, 3.0).0, [0.0, 3.0]);
    assert_eq!(Polynomial::d_square(3.0f32, 1.0), 6.0);
}

trait Potential {
    fn energy(&self, r: f64) -> f64;

    #[autodiff_reverse(force, Const, Active, ActiveOnly)]
    fn negated(&self, r: f64) -> f64 {
        -self.energy(r)
    }
}

struct Spring(f64);

impl Potential for Spring {
    fn energy(&self, r: f64) -> f64 {
        0.5 * self.0 * r * r
    }
}

#[autodiff_reverse(d_total, Const, Active, ActiveOnly)]
fn total(terms: &[&dyn Potential], r: f64) -> f64 {
    terms.iter().map(|term| term.energy(r)).sum()
}

#[test]
fn traits() {
    assert_eq!(Spring(3.0).force(2.0, 1.0), -6.0);
    assert_eq!(d_total(&[&Spring(3.0), &Spring(1.0)], 2.0, 1.0), 8.0);
}

#[autodiff_reverse(d_dot, Duplicated, Const, Active)]
fn dot<'a, T, const N: usize>(x: &'a [T; N], y: &'a [T; N]) -> T
where
    T: Copy + Mul<Output = T> + std::iter::Sum,
{
    x.iter().zip(y).map(|(&x, &y)| x * y).sum()
}

#[autodiff_forward(d_twice, Const, Dual, DualOnly)]
fn twice(f: impl Fn(f64) -> f64, x: f64) -> f64 {
    f(f(x))
}

#[autodiff_forward(d_pointed, Const, Const, Const, Dual, DualOnly)]
fn pointed(f: fn(f64) -> f64, label: &str, power: Option<i32>, x: f64) -> f64 {
    f(x).powi(power.unwrap_or(label.len() as i32))
}

#[test]
fn generics_and_constants() {
    let mut dx = [0.0f32; 2];
    assert_eq!((d_dot(&[1.0, 2.0], &mut dx, &[3.0, 4.0], 1.0), dx), (11.0, [3.0, 4.0]));
    let factor = Box::new([2.0]);
    assert_eq!(d_twice(move |x| factor[0] * x * x, 1.0, 1.0), 32.0);
    assert_eq!(d_pointed(f64::exp, "abc", None, 0.0, 1.0), 3.0);
}

#[autodiff_reverse(d_power, Active, Const, ActiveOnly)]
const fn power(x: f64, n: u32) -> f64 {
    if n == 0 {
        return 1.0;
    }
    x * power(x, n - 1)
}

#[autodiff_forward(d_counted, Dual, DualOnly)]
fn counted(x: f64) -> f64 {
    static CALLS: AtomicUsize = AtomicUsize::new(1);
    x * CALLS.fetch_add(1, Ordering::Relaxed) as f64
}

macro_rules! define {
    ($name:ident, $derivative:ident, $type:ty) => {
        #[autodiff_reverse($derivative, Duplicated, Active)]
        fn $name(r#in: $type) -> f64 {
            r#in[0] * r#in[0]
        }
    };
}
define!(from_macro, d_from_macro, &[f64]);

#[autodiff_reverse(d_raw, Duplicated, Const, Active)]
unsafe extern "C" fn raw(x: *const f64, n: usize) -> f64 {
    unsafe { std::slice::from_raw_parts(x, n) }.iter().product()
}

#[autodiff_reverse(unsafe d_rows, Duplicated, Active)]
fn rows(x: &std::collections::VecDeque<f64>) -> f64 {
    x[0] * x[1]
}

#[test]
fn unusual_functions() {
    assert_eq!(d_power(2.0, 3, 1.0), 12.0);
    assert_eq!((counted(1.0), d_counted(1.0, 1.0), counted(1.0)), (1.0, 2.0, 3.0));
    let mut dx = [0.0; 2];
    d_from_macro(&[3.0], &mut dx[..1], 1.0);
    unsafe { d_raw([2.0, 5.0].as_ptr(), dx.as_mut_ptr(), 2, 1.0) };
    assert_eq!(dx, [11.0, 2.0]);
    let mut shadow = [0.0, 0.0].into();
    unsafe { d_rows(&[2.0, 5.0].into(), &mut shadow, 1.0) };
    assert_eq!(shadow, [5.0, 2.0]);
}
