//! What safe code can do to a derivative: wrong shapes, growing vectors, panics and threads.

use mlir_ad::{autodiff_forward, autodiff_reverse, gradient};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{catch_unwind, panic_any, resume_unwind, AssertUnwindSafe};

/// Keeps each block's size in front of it, to catch a shadow that is freed as another block.
struct Checking;

thread_local!(static LIVE_BYTES: Cell<isize> = const { Cell::new(0) });

fn padded(layout: Layout) -> (Layout, usize) {
    Layout::new::<usize>().extend(layout).unwrap()
}

unsafe impl GlobalAlloc for Checking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        let (whole, offset) = padded(layout);
        let block = System.alloc(whole);
        block.cast::<usize>().write(layout.size());
        block.add(offset)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        let (whole, offset) = padded(layout);
        let block = memory.sub(offset);
        if block.cast::<usize>().replace(0) != layout.size() {
            std::process::abort();
        }
        System.dealloc(block, whole);
    }
}

#[global_allocator]
static ALLOCATOR: Checking = Checking;

fn assert_no_leak(f: impl Fn()) {
    f();
    let before = LIVE_BYTES.get();
    f();
    assert_eq!(LIVE_BYTES.get(), before);
}

fn message(f: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(f)).unwrap_err().downcast().unwrap()
}

#[autodiff_reverse(d_fill, Duplicated, Duplicated, Duplicated)]
#[autodiff_forward(filled, Dual, Dual, Dual)]
fn fill(out: &mut [f64], rows: &[Vec<f64>], shift: &Option<f64>) {
    out.fill(rows[0][0] + shift.unwrap_or(0.0));
}

#[test]
fn wrong_shapes_panic_before_any_write() {
    let (mut out, mut seeds, rows) = ([0.0; 2], [1.0; 2], [vec![3.0, 4.0]]);
    let short = message(|| {
        d_fill(&mut out, &mut seeds, &rows, &mut [vec![0.0]], &None, &mut None);
    });
    assert!(short.contains("`rows`") && short.contains("a length of 1 where `rows` has 2"));
    let long = message(|| filled(&mut out, &mut [0.0; 3], &rows, &rows, &None, &None));
    assert!(long.contains("a length of 3 where `out` has 2"));
    let variant = message(|| filled(&mut out, &mut seeds, &rows, &rows, &Some(1.0), &None));
    assert!(variant.contains("`shift`") && variant.contains("different variants"));
    assert_eq!((out, seeds), ([0.0; 2], [1.0; 2]));
}

#[autodiff_forward(d_either, Dual, Const, DualOnly)]
fn either(x: &[f64], use_input: bool) -> f64 {
    let chosen = if use_input { x } else { &[1.0, 2.0] };
    chosen.iter().map(|x| x * x).sum()
}

#[test]
fn a_value_may_be_its_own_direction() {
    let x = [3.0, 4.0];
    assert_eq!((d_either(&x, &x, true), d_either(&x, &x, false)), (50.0, 0.0));
}

#[autodiff_forward(appended, Dual, Const, Dual)]
#[autodiff_reverse(d_append, Active, Const, Duplicated)]
fn append(x: f64, count: usize, out: &mut Vec<f64>) {
    out[0] *= x;
    out.extend((0..count).map(|k| x * k as f64));
}

#[autodiff_forward(replaced, Const, Dual)]
fn replace(constant: Vec<f64>, out: &mut Vec<f64>) {
    *out = constant;
}

#[test]
fn vectors_grow_with_their_shadows() {
    for (capacity, count) in [(1, 40), (64, 40), (64, 0)] {
        assert_no_leak(|| {
            let (mut out, mut shadow) = (Vec::with_capacity(capacity), vec![1.0]);
            out.push(3.0);
            appended(2.0, 1.0, count, &mut out, &mut shadow);
            assert!(shadow
                .iter()
                .copied()
                .eq([5.0].into_iter().chain((0..count as u8).map(f64::from))));
            let (mut out, mut shadow) = (vec![3.0], Vec::with_capacity(capacity));
            shadow.push(1.0);
            assert_eq!(d_append(2.0, count, &mut out, &mut shadow), 3.0);
            assert_eq!((shadow[0], shadow.len()), (2.0, count + 1));
        });
    }
    assert_no_leak(|| {
        let (mut out, mut shadow) = (vec![1.0], vec![1.0]);
        replaced(vec![2.0, 3.0], &mut out, &mut shadow);
        assert_eq!((out, shadow), (vec![2.0, 3.0], vec![0.0, 0.0]));
    });
}

#[derive(Debug, PartialEq, mlir_ad::Shadow)]
struct Buffers {
    current: Vec<f64>,
    previous: Vec<f64>,
}

impl Buffers {
    #[autodiff_reverse(d_advance, Duplicated, Active)]
    fn advance(&mut self, rate: f64) {
        self.previous = self.current.iter().map(|x| rate * x * x).collect();
        std::mem::swap(&mut self.current, &mut self.previous);
        self.previous.pop();
    }
}

#[test]
fn seeds_and_gradients_keep_their_places_when_blocks_move() {
    assert_no_leak(|| {
        let mut state = Buffers { current: vec![1.0, 2.0], previous: vec![5.0, 6.0] };
        let mut shadow = Buffers { current: vec![1.0, 10.0], previous: vec![100.0, 7.0] };
        assert_eq!(state.d_advance(&mut shadow, 3.0), 41.0);
        assert_eq!(state, Buffers { current: vec![3.0, 12.0], previous: vec![1.0] });
        assert_eq!(shadow, Buffers { current: vec![106.0, 120.0], previous: vec![0.0] });
    });
}

struct Counted<'a>(&'a Cell<u32>);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

#[autodiff_reverse(d_fragile, Duplicated, Const, Const, Active)]
#[autodiff_forward(fragile_tangent, Dual, Const, Const, Dual)]
fn fragile(x: &[f64], index: usize, drops: &Cell<u32>) -> f64 {
    let _counted = Counted(drops);
    let squares: Vec<f64> = x.iter().map(|x| x * x).collect();
    match index {
        7 => panic_any(x[0]),
        8 => resume_unwind(Box::new(())),
        _ => squares[index],
    }
}

#[test]
fn a_panic_reaches_the_caller() {
    let (x, drops) = ([3.0, 4.0], Cell::new(0));
    let reverse = |index| d_fragile(&x, &mut [0.0; 2], index, &drops, 1.0);
    let forward = |index| fragile_tangent(&x, &[1.0; 2], index, &drops).0;
    for derivative in [&reverse as &dyn Fn(usize) -> f64, &forward] {
        drops.set(0);
        let text = message(|| assert_eq!(derivative(5), 0.0));
        assert_eq!(text, "index out of bounds: the len is 2 but the index is 5");
        let payload = catch_unwind(AssertUnwindSafe(|| derivative(7))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&3.0));
        assert_eq!((derivative(1), drops.get()), (16.0, 3));
    }
    // A panic can leak shadows in the dev profile and in forward mode; see docs/rust.md.
    if !cfg!(debug_assertions) {
        assert_no_leak(|| assert!(catch_unwind(AssertUnwindSafe(|| reverse(8))).is_err()));
    }
}

#[autodiff_forward(sorted, Dual)]
fn sort(rows: &mut [Vec<f64>]) {
    rows.sort_by(|a, b| if a[0] == 1.0 && b[0] == 2.0 { panic!() } else { a[0].total_cmp(&b[0]) });
}

#[test]
fn shadows_stay_valid_after_a_panic() {
    let mut rows = [vec![2.0], vec![3.0, 0.0], vec![1.0, 0.0, 0.0]];
    let mut shadow = rows.clone();
    assert!(catch_unwind(AssertUnwindSafe(|| sorted(&mut rows, &mut shadow))).is_err());
    assert!(rows.iter().map(Vec::len).eq(shadow.iter().map(Vec::len)));
}

#[test]
fn threads_do_not_share_tapes() {
    let f = |x: &[f64]| x.iter().fold(1.0, |product, x| product * x);
    std::thread::scope(|scope| {
        for n in 1..5 {
            scope.spawn(move || assert_eq!(gradient(f, &vec![1.0; n * 1000]), vec![1.0; n * 1000]));
        }
    });
}
