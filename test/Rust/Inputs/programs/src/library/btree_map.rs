//! A BTreeMap that splits and merges its nodes, and a BTreeSet of keys.
use std::collections::{BTreeMap, BTreeSet};

pub fn f(x: &[f64]) -> f64 {
    let mut map = BTreeMap::new();
    for k in 0..60 {
        *map.entry(k * 7 % 41).or_insert(x[0]) += x[k % x.len()] * k as f64;
    }
    let dropped: BTreeSet<usize> = (0..41).step_by(2).collect();
    let removed: f64 = dropped.iter().filter_map(|key| map.remove(key)).map(f64::sin).sum();
    let ranged: f64 = map.range(5..20).map(|(key, value)| value * *key as f64).sum();
    removed + ranged + map.into_values().map(|value| value.cos()).sum::<f64>()
}
