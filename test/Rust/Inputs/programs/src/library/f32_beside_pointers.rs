//! f32 in the same records as pointers and doubles.
use std::rc::Rc;

#[derive(Clone)]
enum Term {
    Weight(f32),
    Precise(f64),
    Product(Box<Term>, Box<Term>),
    Sum(Vec<Term>),
}

fn value(term: &Term) -> f32 {
    match term {
        Term::Weight(w) => *w,
        Term::Precise(w) => *w as f32,
        Term::Product(a, b) => value(a) * value(b),
        Term::Sum(terms) => terms.iter().map(value).sum(),
    }
}

#[derive(Clone)]
struct Particle {
    position: [f32; 3],
    mass: f64,
    history: Vec<f32>,
    charge: Rc<f32>,
}

pub const STEP: f64 = 1e-2;

pub fn f(x: &[f64]) -> f64 {
    let at = |k: usize| x[k] as f32;
    let product = Term::Product(Box::new(Term::Weight(at(0))), Box::new(Term::Precise(x[1])));
    let sum = Term::Sum(vec![product.clone(), Term::Weight(at(2)), product]);
    let charge = Rc::new(at(5));
    let particle = |k: usize| Particle {
        position: [at(k), at(k + 1), at(k + 2)],
        mass: x[k],
        history: vec![],
        charge: charge.clone(),
    };
    let mut particles: Vec<Particle> = (0..3).map(particle).collect();
    for p in &mut particles {
        p.history.push(p.position[1] * *p.charge);
    }
    particles.swap(0, 2);
    let last = particles.remove(1);
    f64::from(value(&sum) + particles[0].history[0]) + last.mass * f64::from(last.position[2])
}
