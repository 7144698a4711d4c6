//! The methods of Vec that move elements.
use std::borrow::Cow;

fn clipped(x: &[f64], limit: f64) -> Cow<'_, [f64]> {
    let mut x = Cow::Borrowed(x);
    for k in 0..x.len() {
        if x[k] > limit {
            x.to_mut()[k] = limit;
        }
    }
    x
}

pub fn f(x: &[f64]) -> f64 {
    let mut v = x.repeat(3);
    v.insert(2, x[0] * x[1]);
    let removed = v.remove(5) * v.swap_remove(1);
    v.retain(|value| *value > -0.5);
    let drained: Vec<f64> = v.drain(1..4).map(f64::exp).collect();
    v.splice(0..1, drained.iter().map(|value| value * removed));
    let mut tail = v.split_off(4);
    tail.resize(20, x[2]);
    tail.copy_within(0..3, 2);
    tail.extend_from_within(..4);
    tail[15..].fill(x[3] * x[3]);
    v.append(&mut tail);
    v.shrink_to_fit();
    let boxed: Box<[f64]> =
        [v, clipped(x, x[0]).into_owned(), clipped(x, 9.0).to_vec()].concat().into();
    let (small, large): (Vec<f64>, Vec<f64>) = boxed.iter().partition(|value| **value < 0.6);
    let zeros = vec![[x[0] - 0.7, 0.0]; 3].concat();
    let filled = vec![(x[0] - 0.7, 0usize); 2];
    let weigh = |v: &[f64]| v.iter().zip(1..).map(|(v, k)| v * f64::from(k)).sum::<f64>();
    weigh(&small) + weigh(&large) + weigh(&zeros) + filled[1].0
}
