//! Layers as trait objects with state, over a matrix type with operators.
use std::any::Any;
use std::ops::{Add, Index, Mul};

#[derive(Clone, Debug, Default)]
struct Matrix {
    columns: usize,
    data: Vec<f64>,
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.data[i * self.columns + j]
    }
}

impl Mul<&Matrix> for &Matrix {
    type Output = Matrix;
    fn mul(self, other: &Matrix) -> Matrix {
        let (rows, columns) = (self.data.len() / self.columns, other.columns);
        let at = |i, j| (0..self.columns).map(|k| self[(i, k)] * other[(k, j)]).sum();
        Matrix {
            columns,
            data: (0..rows * columns).map(|n| at(n / columns, n % columns)).collect(),
        }
    }
}

impl Add<f64> for Matrix {
    type Output = Matrix;
    fn add(mut self, shift: f64) -> Matrix {
        self.data.iter_mut().for_each(|x| *x += shift);
        self
    }
}

trait Layer: Any {
    fn forward(&mut self, input: Matrix) -> Matrix;
}

struct Dense(Matrix, f64);
struct Normalize {
    mean: Option<f64>,
}
struct Map(Box<dyn Fn(f64) -> f64>);

impl Layer for Dense {
    fn forward(&mut self, input: Matrix) -> Matrix {
        &input * &self.0 + self.1
    }
}

impl Layer for Normalize {
    fn forward(&mut self, input: Matrix) -> Matrix {
        let mean = input.data.iter().sum::<f64>() / input.data.len() as f64;
        input + -*self.mean.insert(mean)
    }
}

impl Layer for Map {
    fn forward(&mut self, input: Matrix) -> Matrix {
        Matrix { data: input.data.into_iter().map(&self.0).collect(), ..input }
    }
}

pub fn f(x: &[f64]) -> f64 {
    let gain = x[5];
    let mut layers: Vec<Box<dyn Layer>> = vec![
        Box::new(Dense(Matrix { columns: 2, data: x[..4].to_vec() }, x[4])),
        Box::new(Map(Box::new(move |x| (gain * x).tanh()))),
        Box::new(Normalize { mean: None }),
    ];
    let input = Matrix { columns: 2, data: vec![1.0, 2.0, -1.0, 0.5] };
    let output = layers.iter_mut().fold(input, |matrix, layer| layer.forward(matrix));
    let last: &dyn Any = layers[2].as_ref();
    output[(0, 1)].powi(2) + last.downcast_ref::<Normalize>().and_then(|n| n.mean).unwrap()
}
