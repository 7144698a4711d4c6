//! Adaptors with state, boxed iterators, and collection into other shapes.
use std::iter;

fn powers<'a>(x: &'a [f64], skip: bool) -> Box<dyn Iterator<Item = f64> + 'a> {
    if skip {
        return Box::new(x.iter().skip_while(|x| **x > 0.0).cloned());
    }
    Box::new(x.iter().flat_map(|&x| iter::successors(Some(x), move |p| Some(p * x)).take(3)))
}

pub fn f(x: &[f64]) -> f64 {
    let running = |sum: &mut f64, x: f64| {
        *sum += x;
        Some(*sum)
    };
    let (left, right): (Vec<f64>, Vec<f64>) = powers(x, false)
        .chain(powers(x, true))
        .scan(0.0, running)
        .map(|s| (s.sin(), s * s))
        .unzip();
    let mut peeking = left.iter().copied().peekable();
    let mut steps = 0.0;
    while let Some(value) = peeking.next() {
        steps += value * peeking.peek().unwrap_or(&x[0]);
    }
    let logs: Option<Vec<f64>> = right.iter().map(|&r| (r > 0.0).then(|| r.ln_1p())).collect();
    let checked: Result<f64, Box<dyn std::error::Error>> =
        x.iter().try_fold(1.0, |p, x| if *x == 0.0 { Err("zero".into()) } else { Ok(p / x) });
    let grid: [[f64; 3]; 2] = std::array::from_fn(|i| std::array::from_fn(|j| x[i] * x[j + 2]));
    let cycled: f64 = grid.map(|row| row.map(f64::cos)).into_iter().flatten().cycle().take(8).sum();
    let head: [f64; 2] = x[..2].try_into().unwrap();
    let [first, .., last] = x else { return 0.0 };
    steps
        + logs.unwrap().iter().rev().step_by(2).sum::<f64>()
        + checked.unwrap()
        + cycled
        + head[1] * first * last
}
