//! Five-point diffusion steps on a flat 2-D grid, with two buffers exchanged by mem::swap.

use std::mem;

const ROWS: usize = 7;
const COLS: usize = 12;

fn diffuse(from: &[f64], to: &mut [f64], rate: f64) {
    to.copy_from_slice(from);
    for i in 1..ROWS - 1 {
        for j in 1..COLS - 1 {
            let c = i * COLS + j;
            to[c] += rate
                * (from[c - COLS] + from[c + COLS] + from[c - 1] + from[c + 1] - 4.0 * from[c]);
        }
    }
}

pub fn f(x: &[f64]) -> f64 {
    let mut grid = vec![0.0; ROWS * COLS];
    for (i, row) in grid.chunks_exact_mut(COLS).enumerate() {
        for (j, cell) in row.iter_mut().enumerate() {
            let across = j as f64 / COLS as f64;
            *cell = x[1] * (x[2] * i as f64).sin() + x[3] * across * across;
        }
    }
    let mut spare = vec![0.0; ROWS * COLS];
    for _ in 0..5 {
        diffuse(&grid, &mut spare, x[0]);
        mem::swap(&mut grid, &mut spare);
    }
    grid.iter().map(|v| v * v).sum()
}

pub const INPUT: &[f64] = &[0.15, 0.8, 0.9, -0.6];
pub const GRADIENT: &[f64] =
    &[-31.322143845111363, 38.88198300094212, -46.95569007865714, -18.25049648753393];
