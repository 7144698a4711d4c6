//! The ways to order and rearrange a slice, on records of several sizes.

pub fn f(x: &[f64]) -> f64 {
    let value = |k: usize| x[k % x.len()] * (k as f64 + 1.0).sin();
    let mut plain: Vec<f64> = (0..50).map(value).collect();
    plain.sort_unstable_by(f64::total_cmp);
    plain.rotate_left(17);
    plain[3..30].reverse();
    plain.swap(1, 40);
    let median = *plain.clone().select_nth_unstable_by(25, |a, b| a.total_cmp(b)).1;
    let mut keyed: Vec<(u8, f64, bool)> =
        (0..40).map(|k| ((k * 5 % 7) as u8, value(k), k % 2 == 0)).collect();
    keyed.sort_by_key(|item| item.0);
    keyed.dedup_by_key(|item| (item.0, item.2));
    let ranked = |values: &mut dyn Iterator<Item = f64>| -> f64 {
        values.zip(1..).map(|(value, rank)| value * f64::from(rank)).sum()
    };
    let largest = x.iter().copied().max_by(|a, b| a.partial_cmp(b).unwrap()).unwrap();
    ranked(&mut plain.into_iter()) + ranked(&mut keyed.iter().map(|item| item.1)) + median * largest
}

programs::check!(f, 1e-6);
