//! A stack machine whose values are a recursive enum, with errors as values.
use std::rc::Rc;

#[derive(Clone, Debug)]
enum Value {
    Nil,
    Integer(i64),
    Real(f64),
    Text(String),
    List(Rc<Vec<Value>>),
}

#[derive(Debug)]
enum Fault {
    Empty,
    NotANumber(Value),
}

enum Op {
    Push(Value),
    Input(usize),
    Pack(usize),
    Multiply,
    Apply(fn(f64) -> f64),
}

fn number(value: &Value) -> Result<f64, Fault> {
    match value {
        Value::Integer(n) => Ok(*n as f64),
        Value::Real(x) => Ok(*x),
        Value::Text(text) => Ok(text.len() as f64),
        Value::List(items) => items.iter().map(number).sum(),
        other => Err(Fault::NotANumber(other.clone())),
    }
}

fn run(program: &[Op], x: &[f64]) -> Result<f64, Fault> {
    let mut stack = Vec::new();
    let pop = |stack: &mut Vec<Value>| number(&stack.pop().ok_or(Fault::Empty)?);
    for op in program {
        let value = match op {
            Op::Push(value) => value.clone(),
            Op::Input(k) => Value::Real(x[*k]),
            Op::Pack(count) => Value::List(Rc::new(stack.split_off(stack.len() - count))),
            Op::Multiply => Value::Real(pop(&mut stack)? * pop(&mut stack)?),
            Op::Apply(function) => Value::Real(function(pop(&mut stack)?)),
        };
        stack.push(value);
    }
    pop(&mut stack)
}

pub fn f(x: &[f64]) -> f64 {
    use Op::*;
    let constants = [Value::Integer(-2), Value::Real(x[3]), Value::Text("abc".into())].map(Push);
    let rest = [Input(0), Pack(4), Input(1), Apply(f64::sin), Multiply];
    let program: Vec<Op> = constants.into_iter().chain(rest).collect();
    match run(&[Push(Value::Nil)], x) {
        Err(Fault::NotANumber(Value::Nil)) => run(&program, x).expect("the program is valid"),
        _ => 0.0,
    }
}
