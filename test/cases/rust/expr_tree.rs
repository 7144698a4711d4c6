//! A boxed expression tree with inputs at its leaves, built, cloned, evaluated and dropped recursively.

#[derive(Clone)]
enum Expr {
    Leaf(f64),
    Sin(Box<Expr>),
    Add(Box<Expr>, Box<Expr>),
    Mul(Box<Expr>, Box<Expr>),
}

impl Expr {
    fn eval(&self) -> f64 {
        match self {
            Expr::Leaf(v) => *v,
            Expr::Sin(a) => a.eval().sin(),
            Expr::Add(a, b) => a.eval() + b.eval(),
            Expr::Mul(a, b) => a.eval() * b.eval(),
        }
    }
}

fn build(x: &[f64]) -> Expr {
    let (last, rest) = x.split_last().unwrap();
    if rest.is_empty() {
        return Expr::Leaf(*last);
    }
    let inner = Box::new(build(rest));
    let wave = Expr::Mul(Box::new(Expr::Sin(inner.clone())), Box::new(Expr::Leaf(*last)));
    Expr::Add(Box::new(wave), inner)
}

pub fn f(x: &[f64]) -> f64 {
    let tree = Box::new(build(x));
    let square = Expr::Mul(tree.clone(), tree);
    Expr::Add(Box::new(square), Box::new(Expr::Leaf(0.5))).eval()
}

pub const INPUT: &[f64] = &[0.4, 1.2, -0.7, 0.9];
pub const GRADIENT: &[f64] =
    &[2.6777316264210014, 0.49530759935233726, 1.7726287696557066, 0.41121057251492377];
