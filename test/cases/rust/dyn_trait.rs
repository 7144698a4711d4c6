//! Virtual calls on Box<dyn Trait> objects that hold inputs, one of them zero-sized.

trait Potential {
    fn energy(&self, r: f64) -> f64;
}

struct Spring {
    stiffness: f64,
    rest: f64,
}

struct Screened {
    strength: f64,
    range: f64,
}

struct Coulomb;

impl Potential for Spring {
    fn energy(&self, r: f64) -> f64 {
        0.5 * self.stiffness * (r - self.rest) * (r - self.rest)
    }
}

impl Potential for Screened {
    fn energy(&self, r: f64) -> f64 {
        self.strength * (-r / self.range).exp()
    }
}

impl Potential for Coulomb {
    fn energy(&self, r: f64) -> f64 {
        r.recip()
    }
}

#[inline(never)]
fn total(terms: &[Box<dyn Potential>], r: f64) -> f64 {
    terms.iter().map(|t| t.energy(r)).sum()
}

pub fn f(x: &[f64]) -> f64 {
    let terms: Vec<Box<dyn Potential>> = vec![
        Box::new(Spring { stiffness: x[0], rest: x[1] }),
        Box::new(Screened { strength: x[2], range: x[3] }),
        Box::new(Coulomb),
    ];
    total(&terms, x[4]) + total(&terms, 2.0 * x[4])
}

pub const INPUT: &[f64] = &[1.3, 0.9, 2.0, 0.7, 1.1];
pub const GRADIENT: &[f64] = &[
    0.8650000000000003,
    -1.9500000000000006,
    0.2509074964050534,
    1.3202999438088023,
    1.5601397051795236,
];
