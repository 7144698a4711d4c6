//! Active data in thread-local and static scratch space.
use std::cell::{Cell, RefCell};
use std::sync::Mutex;

thread_local! {
    static LAST: Cell<f64> = const { Cell::new(0.0) };
    static SCRATCH: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}
static TOTAL: Mutex<f64> = Mutex::new(0.0);

pub fn f(x: &[f64]) -> f64 {
    LAST.set(x[0] * x[1]);
    *TOTAL.lock().unwrap() = x[2].sin();
    let sum = SCRATCH.with_borrow_mut(|scratch| {
        scratch.clear();
        scratch.extend(x.iter().map(|x| x * x));
        scratch.iter().sum::<f64>()
    });
    sum * LAST.get() * *TOTAL.lock().unwrap()
}
