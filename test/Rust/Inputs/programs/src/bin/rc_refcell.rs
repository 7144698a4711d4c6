//! A graph of shared, mutable nodes with weak links back.
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

struct Node {
    value: f64,
    visits: Cell<u32>,
    parent: Weak<RefCell<Node>>,
    children: Vec<Rc<RefCell<Node>>>,
}

fn total(node: &Rc<RefCell<Node>>) -> f64 {
    let node = node.borrow();
    node.visits.set(node.visits.get() + 1);
    let above = node.parent.upgrade().map_or(1.0, |parent| parent.borrow().value);
    node.value * above * f64::from(node.visits.get()) + node.children.iter().map(total).sum::<f64>()
}

pub fn f(x: &[f64]) -> f64 {
    let new = |value, parent| {
        Rc::new(RefCell::new(Node { value, visits: Cell::new(0), parent, children: vec![] }))
    };
    let mut nodes = vec![new(x[0], Weak::new())];
    for (k, value) in x.iter().enumerate() {
        let parent = nodes[k / 2].clone();
        let child = new(value.sin(), Rc::downgrade(&parent));
        parent.borrow_mut().children.push(child.clone());
        parent.borrow_mut().value *= 1.0 + value;
        nodes.push(child);
    }
    let mut shared: Rc<Vec<f64>> = Rc::new(x.to_vec());
    let before: Rc<[f64]> = shared.iter().copied().collect();
    let other = shared.clone();
    Rc::make_mut(&mut shared)[1] *= x[2];
    total(&nodes[0]) + total(&nodes[1]) + shared[1] * other[1] * before[3]
}

programs::check!(f, 1e-6);
