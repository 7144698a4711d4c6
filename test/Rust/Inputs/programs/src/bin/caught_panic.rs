//! Code that could catch a panic, and destructors that do arithmetic.
use std::cell::Cell;

struct AddOnDrop<'a>(&'a Cell<f64>, f64);

impl Drop for AddOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() * 0.5 + self.1);
    }
}

pub fn f(x: &[f64]) -> f64 {
    let total = Cell::new(x[0]);
    drop(x.iter().map(|x| AddOnDrop(&total, x * x)).collect::<Vec<_>>());
    total.get() * std::panic::catch_unwind(|| x[1] * x[4]).unwrap_or(0.0)
}

programs::check!(f, 1e-6);
