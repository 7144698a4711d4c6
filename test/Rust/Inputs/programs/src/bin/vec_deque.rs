//! A ring buffer that wraps, grows and is made contiguous, and a linked list.
use std::collections::{LinkedList, VecDeque};

pub fn f(x: &[f64]) -> f64 {
    let (mut window, mut list) = (VecDeque::new(), LinkedList::new());
    for k in 0..30 {
        window.push_back(x[k % x.len()] * (1.0 + k as f64));
        if k % 3 == 0 {
            let oldest = window.pop_front().unwrap();
            window.push_front(oldest.sin());
            list.push_front(window.pop_front().unwrap());
        }
    }
    window.rotate_left(3);
    let first = window.make_contiguous()[0];
    window.iter().zip(&list).map(|(a, b)| a * b).sum::<f64>() + first * list.pop_back().unwrap()
}

programs::check!(f, 1e-6);
