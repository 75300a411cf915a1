//! Panics, and then panics again in a destructor while that unwinds.

struct Gate;

impl Drop for Gate {
    fn drop(&mut self) {
        panic!("the gate will not close");
    }
}

#[inline(never)]
fn load_truck(count: usize) {
    let _gate = Gate;
    panic!("truck {} is overloaded", count);
}

fn main() {
    load_truck(std::env::args().count());
}
