//! Recovers the length and damping of a pendulum from its measured angles, by gradient descent
//! through a simulation. Run it with `cargo ad run`.

use mlir_ad::{autodiff_forward, autodiff_reverse, gradient, Shadow};

const GRAVITY: f64 = 9.81;
const TIME_STEP: f64 = 0.01;

#[derive(Debug, Shadow)]
struct Pendulum {
    length: f64,
    damping: f64,
}

impl Pendulum {
    /// The angle after each step, when it is let go at `start`.
    fn swing(&self, start: f64) -> impl Iterator<Item = f64> + '_ {
        let next = |&(angle, speed): &(f64, f64)| {
            let torque = -GRAVITY / self.length * angle.sin() - self.damping * speed;
            let speed = speed + TIME_STEP * torque;
            Some((angle + TIME_STEP * speed, speed))
        };
        std::iter::successors(Some((start, 0.0)), next).map(|(angle, _)| angle)
    }

    /// Adds `fn d_error(&self, d_self: &mut Self, measured: &[f64], seed: f64) -> f64`.
    #[autodiff_reverse(d_error, Duplicated, Const, Active)]
    fn error(&self, measured: &[f64]) -> f64 {
        let squares = self.swing(measured[0]).zip(measured).map(|(a, b)| (a - b).powi(2));
        squares.sum::<f64>() / measured.len() as f64
    }

    /// Adds `fn sensitivity(&self, start: f64, d_start: f64) -> f64`.
    #[autodiff_forward(sensitivity, Const, Dual, DualOnly)]
    fn angle_after_a_second(&self, start: f64) -> f64 {
        self.swing(start).nth(100).expect("a swing never ends")
    }
}

fn main() {
    let truth = Pendulum { length: 1.3, damping: 0.4 };
    let measured: Vec<f64> = truth.swing(0.8).take(200).collect();

    let mut guess = Pendulum { length: 1.0, damping: 0.1 };
    for step in 0..=400 {
        let mut slope = guess.zeroed();
        let error = guess.d_error(&mut slope, &measured, 1.0);
        guess.length -= 0.8 * slope.length;
        guess.damping -= 0.8 * slope.damping;
        if step % 100 == 0 {
            println!("step {step:3}: error {error:.2e}");
        }
    }
    println!("fitted: {guess:.3?}");

    println!("d angle / d start, forward: {:.6}", guess.sensitivity(0.8, 1.0));
    let reverse = gradient(|&start| guess.angle_after_a_second(start), &0.8);
    println!("d angle / d start, reverse: {reverse:.6}");
}
