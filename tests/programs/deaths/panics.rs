// panics HOW: panics, which aborts under -C panic=abort.
#[inline(never)]
fn read_port(text: &str) -> u16 {
    text.parse().expect("the port is no number")
}

#[inline(never)]
fn pick_shard<T: Copy>(shards: &[T], number: usize) -> T {
    shards[number]
}

fn main() {
    let how = std::env::args().last().unwrap();
    if how == "port" {
        println!("{}", read_port(&how));
    }
    println!("{}", pick_shard(&[1, 2], how.len()));
}
