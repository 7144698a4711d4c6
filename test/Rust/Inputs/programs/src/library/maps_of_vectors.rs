//! Hash maps with values that own memory, a memo table, and a hash set.
use std::collections::{HashMap, HashSet};

fn chebyshev(n: u32, x: f64, memo: &mut HashMap<u32, f64>) -> f64 {
    if n < 2 {
        return x.powi(n as i32);
    }
    if let Some(&known) = memo.get(&n) {
        return known;
    }
    let value = 2.0 * x * chebyshev(n - 1, x, memo) - chebyshev(n - 2, x, memo);
    memo.insert(n, value);
    value
}

pub fn f(x: &[f64]) -> f64 {
    let mut cells: HashMap<(i32, i32), Vec<[f64; 2]>> = HashMap::new();
    for k in 0..40 {
        let point = [x[k % 6] * k as f64 + 0.05, x[(k + 1) % 6]];
        cells.entry(((k % 9) as i32, point[1].floor() as i32)).or_default().push(point);
    }
    let odd: HashSet<i32> = (1..9).step_by(2).collect();
    let mut kept = cells.clone();
    kept.retain(|key, _| odd.contains(&key.0));
    kept.values_mut().flatten().for_each(|point| point[0] = point[0].sin());
    let total: f64 = kept.drain().flat_map(|(_, points)| points).map(|[a, b]| a * b).sum();
    total + chebyshev(20, x[0], &mut HashMap::new())
}
