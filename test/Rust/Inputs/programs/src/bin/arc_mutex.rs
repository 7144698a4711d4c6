//! Floats behind Arc, Mutex and RwLock, and constants that are made once.
use std::sync::{Arc, LazyLock, Mutex, OnceLock, RwLock};

static TABLE: LazyLock<Vec<f64>> = LazyLock::new(|| (1..9).map(|k| f64::from(k).sqrt()).collect());
static SCALE: OnceLock<f64> = OnceLock::new();

pub fn f(x: &[f64]) -> f64 {
    let sum = Arc::new(Mutex::new(0.0));
    let values = Arc::new(RwLock::new(x.to_vec()));
    for k in 0..x.len() {
        let (sum, values) = (sum.clone(), values.clone());
        values.write().unwrap()[k] *= TABLE[k];
        *sum.lock().unwrap() += values.read().unwrap()[k].powi(2);
    }
    let total = *sum.lock().unwrap();
    total * SCALE.get_or_init(|| 0.5)
}

programs::check!(f, 1e-6);
