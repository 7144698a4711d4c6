//! Shortest paths with a heap of floats.
use std::cmp::Ordering;
use std::collections::BinaryHeap;

#[derive(PartialEq)]
struct State(f64, usize);
impl Eq for State {}
impl Ord for State {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.total_cmp(&self.0)
    }
}
impl PartialOrd for State {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub fn f(x: &[f64]) -> f64 {
    let edges: Vec<Vec<(usize, f64)>> = (0..8)
        .map(|i| (1..4).map(|k| ((i + k) % 8, x[(i * k) % x.len()].exp() * k as f64)).collect())
        .collect();
    let mut distance = [f64::INFINITY; 8];
    let mut heap = BinaryHeap::from([State(0.0, 0)]);
    while let Some(State(cost, node)) = heap.pop() {
        if cost < distance[node] {
            distance[node] = cost;
            heap.extend(edges[node].iter().map(|&(next, length)| State(cost + length, next)));
        }
    }
    distance.iter().sum()
}

programs::check!(f, 1e-6);
