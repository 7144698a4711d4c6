//! Text beside floats: formatting, parsing, and names as keys.
use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::io::Write as _;

#[derive(Debug, Clone)]
struct Named {
    name: String,
    value: f64,
}

impl fmt::Display for Named {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} = {:.2e}", self.name, self.value)
    }
}

pub fn f(x: &[f64]) -> f64 {
    let name = |(k, x): (usize, &f64)| Named { name: format!("x{k}"), value: x * x };
    let named: Vec<Named> = x.iter().enumerate().map(name).collect();
    let mut log = String::new();
    for item in &named {
        writeln!(log, "{item} {item:?} {}", item.value.to_string().len()).unwrap();
    }
    eprintln!("{:?}", dbg!(&named[0]));
    writeln!(std::io::stdout().lock(), "{}", log.to_uppercase().len()).unwrap();
    let start = std::time::Instant::now();
    let by_name: HashMap<String, f64> = named.into_iter().map(|n| (n.name, n.value)).collect();
    let weight = |text: &str| text.trim().parse::<f64>().unwrap();
    let term = |(factor, name): (&str, &str)| weight(factor) * by_name[name].sin();
    let sum = "1.5*x0; -2e-1*x3".split(';').filter_map(|text| text.split_once('*')).map(term).sum();
    println!("{sum} after {:?}", start.elapsed());
    sum
}
